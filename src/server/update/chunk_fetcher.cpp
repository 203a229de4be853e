#include "server/update/chunk_fetcher.h"

#include <algorithm>
#include <numeric>

#include "wire/archive.h"

namespace shardwell::server {
namespace {

constexpr std::uint64_t kBufferBytes = store::kChunkElements * sizeof(float);
constexpr std::uint64_t kFewestBuffers = 2;  // A running sum and the next part.

}  // namespace

ChunkFetcher::ChunkFetcher(const wire::JobContext& context, const LostWorkers& lost)
    : context_(context),
      lost_(lost),
      buffers_(std::max(kFewestBuffers, context.settings.gradient_budget() / kBufferBytes)),
      free_(buffers_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
}

void ChunkFetcher::gather(wire::VariableId variable, store::ElementRange range,
                          std::span<const DensePush> parts, Use use) {
  if (spare_.empty()) spare_.emplace_back();
  chunks_.splice(chunks_.end(), spare_, spare_.begin());
  PendingChunk& chunk = chunks_.back();
  chunk.variable = variable;
  chunk.range = range;
  chunk.unasked = parts;
  chunk.parts = parts.size();
  chunk.use = std::move(use);
  ask(chunk);
  if (chunk.unasked.empty() && chunk.awaited == 0) finish(std::prev(chunks_.end()));
}

bool ChunkFetcher::expects(wire::WorkerIndex worker, const wire::PushChunk& payload) const {
  if (payload.buffer >= buffers_.size()) return false;
  const Buffer& buffer = buffers_[payload.buffer];
  return buffer.awaiting != nullptr && buffer.part->worker == worker &&
         payload.values.size() == buffer.awaiting->range.size();
}

void ChunkFetcher::lose(wire::WorkerIndex worker) {
  for (std::uint32_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    PendingChunk* const chunk = buffers_[buffer].awaiting;
    if (chunk == nullptr || buffers_[buffer].part->worker != worker) continue;
    std::ranges::fill(space(buffer, *chunk), 0.0F);
    chunk->missing.push_back(buffers_[buffer].part);
    arrived(buffer);
  }
}

void ChunkFetcher::receive(const wire::PushChunk& payload) {
  const PendingChunk* chunk =
      payload.buffer < buffers_.size() ? buffers_[payload.buffer].awaiting : nullptr;
  if (chunk == nullptr || payload.values.size() != chunk->range.size()) wire::malformed();
  std::ranges::copy(payload.values, space(payload.buffer, *chunk).begin());
  arrived(payload.buffer);
}

ChunkFetcher::Awaited ChunkFetcher::awaited() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.awaiting != nullptr)
      return std::pair(buffer.part->worker, buffer.awaiting->variable);
  }
  return std::nullopt;
}

bool ChunkFetcher::advance() {
  const auto ready = std::ranges::find_if(chunks_, [](const PendingChunk& chunk) {
    return chunk.unasked.empty() && chunk.awaited == 0;
  });
  if (ready != chunks_.end()) {
    finish(ready);
    return true;
  }
  return short_of_buffers_ != nullptr && ask(*short_of_buffers_);
}

bool ChunkFetcher::ask(PendingChunk& chunk) {
  const std::size_t before = chunk.unasked.size();
  for (; !chunk.unasked.empty(); chunk.unasked = chunk.unasked.subspan(1)) {
    const DensePush& part = chunk.unasked.front();
    if (lost_.contains(part.worker)) {
      chunk.missing.push_back(&part);
      continue;
    }
    const wire::Address address = wire::advanced(part.address, chunk.range.begin * sizeof(float));
    if (const std::byte* mapped = context_.port.map(context_.roster.workers()[part.worker], address,
                                                    chunk.range.size() * sizeof(float))) {
      chunk.sources.push_back({reinterpret_cast<const float*>(mapped), part.weight});
      continue;
    }
    if (free_.empty() && chunk.awaited == 0 && chunk.buffers.size() > 1) fold(chunk);
    if (free_.empty()) break;
    fetch(chunk, part, address);
  }
  short_of_buffers_ = chunk.unasked.empty() ? nullptr : &chunk;
  return chunk.unasked.size() < before;
}

void ChunkFetcher::fetch(PendingChunk& chunk, const DensePush& part, wire::Address address) {
  const std::uint32_t buffer = free_.back();
  free_.pop_back();
  buffers_[buffer].awaiting = &chunk;
  buffers_[buffer].part = &part;
  chunk.buffers.push_back(buffer);
  ++chunk.awaited;

  const std::span<float> into = space(buffer, chunk);
  chunk.sources.push_back({into.data(), part.weight});
  if (const wire::Rank owner = context_.roster.workers()[part.worker];
      context_.port.can_get(owner, address) && !context_.settings.compresses()) {
    context_.port.get(owner, address, std::as_writable_bytes(into),
                      [this, buffer] { arrived(buffer); });
  } else {
    context_.reply(part.worker, part.request_id,
                   wire::FetchChunk{buffer, chunk.variable, chunk.range});
  }
}

void ChunkFetcher::fold(PendingChunk& chunk) {
  const std::span<float> total = space(chunk.buffers.front(), chunk);
  kernels::sum(chunk.sources, total);
  chunk.sources.assign(1, {total.data(), 1});
  free_.insert(free_.end(), chunk.buffers.begin() + 1, chunk.buffers.end());
  chunk.buffers.resize(1);
}

void ChunkFetcher::arrived(std::uint32_t buffer) {
  --std::exchange(buffers_[buffer].awaiting, nullptr)->awaited;
}

void ChunkFetcher::make_up_for_missing(PendingChunk& chunk) {
  float share = 1;
  for (const DensePush* part : chunk.missing) {
    if (part->kind == wire::PushKind::gradient) share -= part->weight;
    if (part->kind == wire::PushKind::assign) share = 0;
  }
  if (share <= 0 || chunk.missing.size() == chunk.parts) chunk.sources.clear();
  for (kernels::Source& source : chunk.sources) source.weight /= share;
  chunk.missing.clear();
}

void ChunkFetcher::finish(std::list<PendingChunk>::iterator chunk) {
  if (!chunk->missing.empty()) make_up_for_missing(*chunk);
  chunk->use(chunk->sources);
  free_.insert(free_.end(), chunk->buffers.begin(), chunk->buffers.end());
  chunk->buffers.clear();
  chunk->sources.clear();
  spare_.splice(spare_.begin(), chunks_, chunk);
}

std::span<float> ChunkFetcher::space(std::uint32_t buffer, const PendingChunk& chunk) {
  store::PageBuffer& memory = buffers_[buffer].memory;
  if (memory.size() == 0) memory = store::PageBuffer(kBufferBytes);
  return memory.as<float>().first(chunk.range.size());
}

}  // namespace shardwell::server
