#include "client/operations/pull.h"

#include "store/tensor/seqlock.h"

namespace shardwell::client {
namespace {

constexpr int kTriesInPlace = 3;

/// Copies a chunk from a mapped shard under its seqlock. Returns false if every try was torn.
bool read_in_place(const std::byte* shard, const store::ShardLayout& layout, std::uint64_t chunk,
                   std::span<float> into, bool non_temporal) {
  const auto& version = *reinterpret_cast<const store::SeqlockVersion*>(
      shard + store::ShardLayout::version_offset(chunk));
  const std::span values(
      reinterpret_cast<const float*>(shard + layout.value_offset(layout.chunk(chunk).begin)),
      into.size());
  const auto read = [&] { kernels::copy(values, into.data(), non_temporal); };
  for (int attempt = 0; attempt < kTriesInPlace; ++attempt) {
    if (store::read_versioned(version, read)) return true;
  }
  return false;
}

}  // namespace

bool PullOperation::advance(ClientState& state) {
  if (elements_asked_ == values_.size() || !state.may_ask()) return false;
  for (;;) {
    // Each worker starts at another shard, so that they do not all load one ps's link at once.
    const std::size_t shards = variable_.shards.size();
    const DeclaredVariable::Shard& shard = variable_.shards[(turn_ + state.worker) % shards];
    const std::uint64_t chunk = turn_++ / shards;
    if (chunk < shard.layout.chunks()) {
      read(state, shard, chunk);
      return true;
    }
  }
}

void PullOperation::read(ClientState& state, const DeclaredVariable::Shard& shard,
                         std::uint64_t chunk) {
  wire::Port& port = state.context.port;
  const wire::Rank owner = state.context.roster.ps()[shard.ps];
  const store::ElementRange range = shard.layout.chunk(chunk);
  const std::span<float> values = values_.subspan(range.begin, range.size());
  const auto into = std::as_writable_bytes(values);
  elements_asked_ += range.size();
  state.bytes_awaited += into.size();

  const std::byte* mapped = port.map(owner, shard.address, shard.layout.bytes());
  if (mapped != nullptr &&
      read_in_place(mapped, shard.layout, chunk, values, state.outgrows_cache())) {
    state.bytes_read[shard.ps] += into.size();
    arrived(state, into.size());
  } else if (shard.confirmed_in == state.generation && state.holds_steps() &&
             takes_previews(state)) {
    copy_preview(state, shard, chunk);
  } else if (shard.revision && takes_previews(state)) {
    state.send(shard.ps, request_id(),
               wire::ReadChunk{variable_.id, chunk, format_, state.holds_steps(), shard.revision});
  } else if (mapped == nullptr && port.can_get(owner, shard.address, shard.layout.bytes()) &&
             state.holds_steps() && format_ == kernels::Format::float32) {
    state.bytes_read[shard.ps] += into.size();
    port.get(owner, wire::advanced(shard.address, shard.layout.value_offset(range.begin)), into,
             [this, &state, bytes = into.size()] { arrived(state, bytes); });
  } else {
    state.send(
        shard.ps, request_id(),
        wire::ReadChunk{variable_.id, chunk, mapped != nullptr ? kernels::Format::float32 : format_,
                        state.holds_steps()});
  }
}

void PullOperation::copy_preview(ClientState& state, const DeclaredVariable::Shard& shard,
                                 std::uint64_t chunk) {
  const store::ElementRange range = shard.layout.chunk(chunk);
  kernels::copy({shard.confirmed + (range.begin - shard.layout.range().begin), range.size()},
                &values_[range.begin], state.outgrows_cache());
  arrived(state, range.size() * sizeof(float));
}

void PullOperation::receive(ClientState& state, wire::PsIndex from,
                            const wire::Reply::Body& reply) {
  DeclaredVariable::Shard& shard = variable_.shard_on(from);
  if (const auto* const unchanged = std::get_if<wire::ChunkUnchanged>(&reply)) {
    if (unchanged->chunk >= shard.layout.chunks()) wire::malformed();
    // An offer may have given up the copy meanwhile.
    if (shard.revision) return copy_preview(state, shard, unchanged->chunk);
    return state.send(
        from, request_id(),
        wire::ReadChunk{variable_.id, unchanged->chunk, format_, state.holds_steps()});
  }
  if (takes_previews(state)) shard.revision.reset();
  const auto& chunk = expect<wire::PullChunk>(reply);
  store_chunk(state, chunk, values_);
  arrived(state, chunk.size() * sizeof(float));
}

void store_chunk(const ClientState& state, const wire::PullChunk& chunk, std::span<float> values,
                 std::uint64_t first) {
  const std::uint64_t offset = chunk.begin - first;
  if (offset > values.size() || chunk.size() > values.size() - offset) wire::malformed();
  const std::span<float> into = values.subspan(offset, chunk.size());
  if (const auto* const compressed = std::get_if<wire::CompressedChunk>(&chunk.values))
    return wire::unpack(*compressed, into);
  kernels::copy(std::get<std::span<const float>>(chunk.values), into.data(),
                state.outgrows_cache());
}

void PullOperation::arrived(ClientState& state, std::uint64_t bytes) {
  state.bytes_awaited -= bytes;
  bytes_arrived_ += bytes;
  if (bytes_arrived_ == values_.size_bytes()) finish();
}

}  // namespace shardwell::client
