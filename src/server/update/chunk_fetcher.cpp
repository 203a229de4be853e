#include "server/update/chunk_fetcher.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "wire/archive.h"

namespace shardwell::server {
namespace {

constexpr std::uint64_t kBufferBytes = store::kChunkElements * sizeof(float);
// The sum of earlier groups, and one for each level of a group's tree.
constexpr std::uint64_t kFewestBuffers = 1 + std::bit_width(kernels::kGroupSize);
// A request queues behind the bulk data that goes the other way, so a lane must ask well ahead.
constexpr std::uint64_t kLaneElements = 32 * store::kChunkElements;

wire::WorkerIndex lane_of(const ShardFetch& fetch) { return fetch.input.parts.front().worker; }

void end_if_idle(ShardFetch& fetch) {
  if (fetch.chunks_open > 0 || fetch.chunks_started < fetch.input.layout.chunks()) return;
  if (fetch.state == ShardFetch::State::running) fetch.state = ShardFetch::State::complete;
  if (fetch.done) fetch.done();
}

}  // namespace

ChunkFetcher::ChunkFetcher(const wire::JobContext& context, const LostWorkers& lost)
    : context_(context),
      lost_(lost),
      buffers_(std::max(kFewestBuffers, context.settings.gradient_budget() / kBufferBytes)),
      free_(buffers_.size()) {
  std::iota(free_.begin(), free_.end(), 0);
}

void ChunkFetcher::start(std::shared_ptr<ShardFetch> fetch) {
  // Under top-k each worker carries its own error, and so must send for itself.
  fetch->subtrees = cut_into_subtrees(
      fetch->input.parts, context_.settings.compression.kind != Compression::Kind::top_k);
  Lane& lane = lanes_[lane_of(*fetch)];
  lane.waiting.push_back(std::move(fetch));
}

bool ChunkFetcher::advance() {
  if (!whole_.empty()) {
    finish(whole_.begin());
    return true;
  }
  if (short_of_buffers_) return ask(*short_of_buffers_);
  bool has_started = false;
  while (!short_of_buffers_ && whole_.empty() && start_chunk()) has_started = true;
  return has_started;
}

bool ChunkFetcher::start_chunk() {
  const auto wants_more = [](const auto& lane) {
    return !lane.second.waiting.empty() && lane.second.elements_open < kLaneElements;
  };
  auto next = std::find_if(lanes_.upper_bound(last_lane_), lanes_.end(), wants_more);
  if (next == lanes_.end()) next = std::ranges::find_if(lanes_, wants_more);
  if (next == lanes_.end()) return false;
  last_lane_ = next->first;
  Lane& lane = next->second;

  if (spare_.empty()) spare_.emplace_back();
  open_.splice(open_.end(), spare_, spare_.begin());
  OpenChunk& chunk = open_.back();
  chunk.fetch = lane.waiting.front();
  ShardFetch& fetch = *chunk.fetch;
  const std::uint64_t chunks = fetch.input.layout.chunks();
  if (fetch.state == ShardFetch::State::abandoned) fetch.chunks_started = chunks - 1;
  chunk.index = fetch.chunks_started++;
  chunk.range = fetch.input.layout.chunk(chunk.index);
  chunk.unasked = fetch.subtrees;
  ++fetch.chunks_open;
  lane.elements_open += chunk.range.size();
  if (fetch.chunks_started == chunks) lane.waiting.pop_front();
  ask(std::prev(open_.end()));
  return true;
}

bool ChunkFetcher::ask(Chunks::iterator chunk) {
  ShardFetch& fetch = *chunk->fetch;
  const std::size_t before = chunk->unasked.size();
  for (; !chunk->unasked.empty(); chunk->unasked = chunk->unasked.subspan(1)) {
    const Subtree& subtree = chunk->unasked.front();
    for (const DensePush& part : subtree.parts) {
      if (lost_.contains(part.worker)) fetch.state = ShardFetch::State::abandoned;
    }
    if (fetch.state == ShardFetch::State::abandoned) continue;
    if (free_.empty() && chunk->awaited == 0) fold(*chunk);
    if (free_.empty()) break;
    subtree.parts.front().mapped != nullptr ? add_mapped(*chunk, subtree) : request(chunk, subtree);
  }
  short_of_buffers_ = chunk->unasked.empty() ? std::nullopt : std::optional(chunk);
  if (chunk->is_whole()) whole_.splice(whole_.end(), open_, chunk);
  return chunk->unasked.size() < before;
}

void ChunkFetcher::add_mapped(OpenChunk& chunk, const Subtree& subtree) {
  const std::uint64_t offset = chunk.range.begin - chunk.fetch->input.layout.range().begin;
  sources_.clear();
  for (const DensePush& part : subtree.parts)
    sources_.push_back({part.mapped + offset, part.weight});
  if (sources_.size() == 1) return chunk.terms.push_back({sources_.front(), {}, subtree.additions});
  const std::uint32_t buffer = take_buffer();
  kernels::sum(sources_, space(buffer, chunk));
  chunk.terms.push_back({{space(buffer, chunk).data()}, buffer, subtree.additions});
}

void ChunkFetcher::request(Chunks::iterator chunk, const Subtree& subtree) {
  // Each ps asks another worker of the host, so that they share the work.
  const DensePush& sender = subtree.parts[context_.self % subtree.parts.size()];
  const bool is_single = subtree.parts.size() == 1;
  const std::uint32_t buffer = take_buffer();
  buffers_[buffer].sender = &sender;
  buffers_[buffer].chunk = chunk;
  buffers_[buffer].term = chunk->terms.size();
  ++chunk->awaited;
  const std::span<float> into = space(buffer, *chunk);
  chunk->terms.push_back({{into.data(), is_single ? sender.weight : 1}, buffer, subtree.additions});

  const wire::Rank owner = context_.roster.workers()[sender.worker];
  const wire::Address address =
      wire::advanced(sender.push.address, chunk->range.begin * sizeof(float));
  if (is_single && !context_.settings.compresses() &&
      context_.port.can_get(owner, address, into.size_bytes())) {
    return context_.port.get(owner, address, std::as_writable_bytes(into), [this, buffer, owner] {
      // A get from a lost worker has been written off. It lands only in a job that is ending.
      if (!lost_.contains(context_.roster.worker_at(owner))) arrived(buffer);
    });
  }
  wire::FetchChunk fetch = request_for(sender.worker, buffer).value();
  for (const DensePush& part : subtree.parts) {
    if (!is_single) fetch.addends.push_back({part.worker, part.push.address, part.weight});
  }
  context_.reply(sender.worker, sender.declaration, std::move(fetch));
}

std::optional<wire::FetchChunk> ChunkFetcher::request_for(wire::WorkerIndex worker,
                                                          std::uint32_t buffer) const {
  const DensePush* const sender = buffer < buffers_.size() ? buffers_[buffer].sender : nullptr;
  if (sender == nullptr || sender->worker != worker) return std::nullopt;
  const OpenChunk& chunk = *buffers_[buffer].chunk;
  return wire::FetchChunk{buffer, chunk.fetch->input.variable, chunk.range, sender->push.id};
}

void ChunkFetcher::receive(const wire::PushChunk& payload) {
  if (payload.buffer >= buffers_.size() || buffers_[payload.buffer].sender == nullptr)
    wire::malformed();
  const Chunks::iterator chunk = buffers_[payload.buffer].chunk;
  if (payload.values.empty()) {
    chunk->fetch->state = ShardFetch::State::abandoned;
    return arrived(payload.buffer);
  }
  if (payload.values.size() != chunk->range.size()) wire::malformed();
  if (chunk->awaited > 1 || !chunk->unasked.empty()) {
    std::copy_n(payload.values.data(), payload.values.size(), space(payload.buffer, *chunk).data());
    return arrived(payload.buffer);
  }
  // The last part is used where it lies in its message.
  chunk->terms[buffers_[payload.buffer].term].source.data = payload.values.data();
  arrived(payload.buffer);
  finish(chunk);
}

void ChunkFetcher::lose(wire::WorkerIndex worker) {
  for (std::uint32_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    if (request_for(worker, buffer)) receive({buffer, {}});
  }
}

bool ChunkFetcher::awaits(wire::WorkerIndex worker) const {
  return !open_.empty() && std::ranges::any_of(buffers_, [worker](const Buffer& buffer) {
    return buffer.sender != nullptr && buffer.sender->worker == worker;
  });
}

std::optional<std::pair<wire::WorkerIndex, wire::VariableId>> ChunkFetcher::awaited() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.sender != nullptr)
      return std::pair(buffer.sender->worker, buffer.chunk->fetch->input.variable);
  }
  return std::nullopt;
}

// Of two terms that are added, one has a buffer, since two mapped ones would be one subtree.
void ChunkFetcher::fold(OpenChunk& chunk) {
  std::size_t kept = 0;
  for (Term term : chunk.terms) {
    for (; term.additions > 0; --term.additions) {
      const Term& left = chunk.terms[--kept];
      const std::uint32_t buffer = left.buffer ? *left.buffer : term.buffer.value();
      kernels::sum(std::array{left.source, term.source}, space(buffer, chunk));
      if (term.buffer && term.buffer != buffer) free_.push_back(*term.buffer);
      term.source = {space(buffer, chunk).data()};
      term.buffer = buffer;
    }
    chunk.terms[kept++] = term;
  }
  chunk.terms.resize(kept);
}

std::uint32_t ChunkFetcher::take_buffer() {
  const std::uint32_t buffer = free_.back();
  free_.pop_back();
  return buffer;
}

void ChunkFetcher::arrived(std::uint32_t buffer) {
  const Chunks::iterator chunk = buffers_[buffer].chunk;
  buffers_[buffer].sender = nullptr;
  --chunk->awaited;
  if (chunk->is_whole()) whole_.splice(whole_.end(), open_, chunk);
}

void ChunkFetcher::finish(Chunks::iterator chunk) {
  const std::shared_ptr<ShardFetch> fetch = std::move(chunk->fetch);
  if (fetch->state == ShardFetch::State::running) {
    fold(*chunk);
    sources_.clear();
    for (const Term& term : chunk->terms) sources_.push_back(term.source);
    fetch->use(chunk->index, sources_);
  }
  const auto lane = lanes_.find(lane_of(*fetch));
  if ((lane->second.elements_open -= chunk->range.size()) == 0 && lane->second.waiting.empty())
    lanes_.erase(lane);
  for (const Term& term : chunk->terms) {
    if (term.buffer) free_.push_back(*term.buffer);
  }
  chunk->terms.clear();
  spare_.splice(spare_.begin(), whole_, chunk);
  --fetch->chunks_open;
  end_if_idle(*fetch);
}

std::span<float> ChunkFetcher::space(std::uint32_t buffer, const OpenChunk& chunk) {
  store::PageBuffer& memory = buffers_[buffer].memory;
  if (memory.size() == 0) memory = store::PageBuffer(kBufferBytes);
  return memory.as<float>().first(chunk.range.size());
}

}  // namespace shardwell::server
