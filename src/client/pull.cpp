#include "client/pull.h"

#include <algorithm>

#include "store/seqlock.h"

namespace shardwell::client {
namespace {

constexpr int kTriesInPlace = 3;

/// Copies a chunk from a mapped shard under its seqlock. Returns false if every try was torn.
bool read_in_place(const std::byte* shard, const store::ShardLayout& layout, std::uint64_t piece,
                   std::span<float> into, bool past_cache) {
  const auto& version =
      *reinterpret_cast<const store::Version*>(shard + store::ShardLayout::version_offset(piece));
  const std::span values(
      reinterpret_cast<const float*>(shard + layout.value_offset(layout.piece(piece).begin)),
      into.size());
  const auto read = [&] { kernels::copy(values, into.data(), past_cache); };
  for (int attempt = 0; attempt < kTriesInPlace; ++attempt) {
    if (store::read_versioned(version, read)) return true;
  }
  return false;
}

}  // namespace

bool PullOperation::advance(Link& link) {
  if (elements_asked_ == values_.size() || !link.may_ask()) return false;
  for (;;) {
    // Each worker starts at another shard, so that they do not all load one ps's link at once.
    const std::size_t shards = variable_.shards.size();
    const Variable::Shard& shard = variable_.shards[(turn_ + link.worker) % shards];
    const std::uint64_t piece = turn_++ / shards;
    if (piece < shard.layout.pieces()) {
      read(link, shard, piece);
      return true;
    }
  }
}

void PullOperation::read(Link& link, const Variable::Shard& shard, std::uint64_t piece) {
  wire::Port& port = link.context.port;
  const wire::Rank owner = link.context.roster.ps()[shard.ps];
  const store::Range range = shard.layout.piece(piece);
  const std::span<float> values = values_.subspan(range.begin, range.size());
  const auto into = std::as_writable_bytes(values);
  elements_asked_ += range.size();
  link.bytes_awaited += into.size();

  const std::byte* mapped = port.map(owner, shard.address, shard.layout.bytes());
  if (mapped != nullptr &&
      read_in_place(mapped, shard.layout, piece, values, link.outgrows_cache())) {
    link.bytes_read[shard.ps] += into.size();
    arrived(link, into.size());
  } else if (mapped == nullptr && port.can_get(owner, shard.address) && link.holds_steps() &&
             format_ == kernels::Format::float32) {
    link.bytes_read[shard.ps] += into.size();
    port.get(owner, wire::advanced(shard.address, shard.layout.value_offset(range.begin)), into,
             [this, &link, bytes = into.size()] { arrived(link, bytes); });
  } else {
    link.send(
        shard.ps, ticket(),
        wire::Read{variable_.id, piece, mapped != nullptr ? kernels::Format::float32 : format_});
  }
}

void PullOperation::receive(Link& link, wire::PsIndex /*from*/, const wire::Reply::Body& reply) {
  if (const auto* piece = std::get_if<wire::PackedPiece>(&reply)) {
    if (piece->begin > values_.size() || piece->packed.size > values_.size() - piece->begin)
      wire::malformed();
    wire::unpack(piece->packed, values_.subspan(piece->begin, piece->packed.size));
    return arrived(link, piece->packed.size * sizeof(float));
  }
  const auto& [begin, values] = expect<wire::Piece>(reply);
  if (begin > values_.size() || values.size() > values_.size() - begin) wire::malformed();
  kernels::copy(values, values_.subspan(begin).data(), link.outgrows_cache());
  arrived(link, values.size_bytes());
}

void PullOperation::arrived(Link& link, std::uint64_t bytes) {
  link.bytes_awaited -= bytes;
  bytes_arrived_ += bytes;
  if (bytes_arrived_ == values_.size_bytes()) finish();
}

}  // namespace shardwell::client
