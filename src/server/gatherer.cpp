#include "server/gatherer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "wire/archive.h"

namespace shardwell::server {
namespace {

constexpr std::uint64_t kBufferBytes = store::kPieceElements * sizeof(float);
constexpr std::uint64_t kFewestBuffers = 2;  // A running sum and the next part.

}  // namespace

Gatherer::Gatherer(const wire::Context& context, const Lost& lost)
    : context_(context),
      lost_(lost),
      buffers_(std::max(kFewestBuffers, context.settings.gradient_budget() / kBufferBytes)),
      free_(buffers_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
}

void Gatherer::gather(wire::VariableId variable, store::Range range, std::span<const Part> parts,
                      Use use) {
  if (spare_.empty()) spare_.emplace_back();
  pieces_.splice(pieces_.end(), spare_, spare_.begin());
  Piece& piece = pieces_.back();
  piece.variable = variable;
  piece.range = range;
  piece.unasked = parts;
  piece.parts = parts.size();
  piece.use = std::move(use);
  ask(piece);
  if (piece.unasked.empty() && piece.awaited == 0) finish(std::prev(pieces_.end()));
}

bool Gatherer::expects(wire::WorkerIndex worker, const wire::Chunk& chunk) const {
  if (chunk.buffer >= buffers_.size()) return false;
  const Buffer& buffer = buffers_[chunk.buffer];
  return buffer.awaiting != nullptr && buffer.part->worker == worker &&
         chunk.values.size() == buffer.awaiting->range.size();
}

void Gatherer::lose(wire::WorkerIndex worker) {
  for (std::uint32_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    Piece* const piece = buffers_[buffer].awaiting;
    if (piece == nullptr || buffers_[buffer].part->worker != worker) continue;
    std::ranges::fill(space(buffer, *piece), 0.0F);
    piece->missing.push_back(buffers_[buffer].part);
    arrived(buffer);
  }
}

void Gatherer::receive(const wire::Chunk& chunk) {
  const Piece* piece = chunk.buffer < buffers_.size() ? buffers_[chunk.buffer].awaiting : nullptr;
  if (piece == nullptr || chunk.values.size() != piece->range.size()) wire::malformed();
  std::ranges::copy(chunk.values, space(chunk.buffer, *piece).begin());
  arrived(chunk.buffer);
}

Gatherer::Awaited Gatherer::awaited() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.awaiting != nullptr)
      return std::pair(buffer.part->worker, buffer.awaiting->variable);
  }
  return std::nullopt;
}

bool Gatherer::advance() {
  const auto ready = std::ranges::find_if(
      pieces_, [](const Piece& piece) { return piece.unasked.empty() && piece.awaited == 0; });
  if (ready != pieces_.end()) {
    finish(ready);
    return true;
  }
  return hungry_ != nullptr && ask(*hungry_);
}

bool Gatherer::ask(Piece& piece) {
  const std::size_t before = piece.unasked.size();
  for (; !piece.unasked.empty(); piece.unasked = piece.unasked.subspan(1)) {
    const Part& part = piece.unasked.front();
    if (lost_.contains(part.worker)) {
      piece.missing.push_back(&part);
      continue;
    }
    const wire::Address address = wire::advanced(part.address, piece.range.begin * sizeof(float));
    if (const std::byte* mapped = context_.port.map(context_.roster.workers()[part.worker], address,
                                                    piece.range.size() * sizeof(float))) {
      piece.sources.push_back({reinterpret_cast<const float*>(mapped), part.weight});
      continue;
    }
    if (free_.empty() && piece.awaited == 0 && piece.buffers.size() > 1) fold(piece);
    if (free_.empty()) break;
    fetch(piece, part, address);
  }
  hungry_ = piece.unasked.empty() ? nullptr : &piece;
  return piece.unasked.size() < before;
}

void Gatherer::fetch(Piece& piece, const Part& part, wire::Address address) {
  const std::uint32_t buffer = free_.back();
  free_.pop_back();
  buffers_[buffer].awaiting = &piece;
  buffers_[buffer].part = &part;
  piece.buffers.push_back(buffer);
  ++piece.awaited;

  const std::span<float> into = space(buffer, piece);
  piece.sources.push_back({into.data(), part.weight});
  if (const wire::Rank owner = context_.roster.workers()[part.worker];
      context_.port.can_get(owner, address) && !context_.settings.compresses()) {
    context_.port.get(owner, address, std::as_writable_bytes(into),
                      [this, buffer] { arrived(buffer); });
  } else {
    context_.reply(part.worker, part.ticket, wire::Fetch{buffer, piece.variable, piece.range});
  }
}

void Gatherer::fold(Piece& piece) {
  const std::span<float> total = space(piece.buffers.front(), piece);
  kernels::sum(piece.sources, total);
  piece.sources.assign(1, {total.data(), 1});
  free_.insert(free_.end(), piece.buffers.begin() + 1, piece.buffers.end());
  piece.buffers.resize(1);
}

void Gatherer::arrived(std::uint32_t buffer) {
  --std::exchange(buffers_[buffer].awaiting, nullptr)->awaited;
}

void Gatherer::make_up_for_missing(Piece& piece) {
  float share = 1;
  for (const Part* part : piece.missing) {
    if (part->kind == wire::PushKind::gradient) share -= part->weight;
    if (part->kind == wire::PushKind::assign) share = 0;
  }
  if (share <= 0 || piece.missing.size() == piece.parts) piece.sources.clear();
  for (kernels::Source& source : piece.sources) source.weight /= share;
  piece.missing.clear();
}

void Gatherer::finish(std::list<Piece>::iterator piece) {
  if (!piece->missing.empty()) make_up_for_missing(*piece);
  piece->use(piece->sources);
  free_.insert(free_.end(), piece->buffers.begin(), piece->buffers.end());
  piece->buffers.clear();
  piece->sources.clear();
  spare_.splice(spare_.begin(), pieces_, piece);
}

std::span<float> Gatherer::space(std::uint32_t buffer, const Piece& piece) {
  store::Pages& memory = buffers_[buffer].memory;
  if (memory.size() == 0) memory = store::Pages(kBufferBytes);
  return memory.as<float>().first(piece.range.size());
}

}  // namespace shardwell::server
