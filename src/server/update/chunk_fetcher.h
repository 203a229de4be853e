#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "server/update/subtrees.h"
#include "store/page_buffer.h"

// Brings the workers' values for a shard to the ps, in bounded memory.

namespace shardwell::server {

/// The workers that have left or died.
using LostWorkers = std::set<wire::WorkerIndex>;

/// A request for every chunk of one input, which arrive in no fixed order.
struct ShardFetch {
  enum class State : std::uint8_t {
    running,
    complete,
    abandoned,  ///< A worker was lost or withdrew its values, or the owner has set this to cancel.
  };

  DenseInput input;
  /// Gets one or two sources, whose weighted sum is that of the workers' values for the chunk.
  std::function<void(std::uint64_t chunk, std::span<const kernels::Source>)> use{};
  /// Is called once, when the fetcher has let go of a fetch that it has completed or abandoned.
  std::function<void()> done{};
  State state = State::running;

  std::vector<Subtree> subtrees{};
  std::uint64_t chunks_started = 0;
  std::uint64_t chunks_open = 0;
};

/// Runs `ShardFetch`es through a fixed pool of buffers. Values in a mapped window are read in
/// place. The workers of another host add up theirs before they send them. When the buffers run
/// out, those that have arrived are added and reused. All these sums follow the kernels' order, so
/// they change no bit.
class ChunkFetcher {
 public:
  ChunkFetcher(const wire::JobContext& context, const LostWorkers& lost);

  /// Fetches whose first worker is the same run in order. Others take turns, so that one slow link
  /// does not block them.
  void start(std::shared_ptr<ShardFetch> fetch);

  /// What has been asked of the worker for this buffer, if anything is outstanding.
  [[nodiscard]] std::optional<wire::FetchChunk> request_for(wire::WorkerIndex worker,
                                                            std::uint32_t buffer) const;
  void receive(const wire::PushChunk& payload);
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// Whether any request to the worker is outstanding, be it of an abandoned fetch.
  [[nodiscard]] bool awaits(wire::WorkerIndex worker) const;
  /// A worker and a variable for which a request is outstanding.
  [[nodiscard]] std::optional<std::pair<wire::WorkerIndex, wire::VariableId>> awaited() const;

  /// Uses a complete chunk, or asks for more. Returns false if it could do neither.
  bool advance();

 private:
  struct Lane {
    std::deque<std::shared_ptr<ShardFetch>> waiting;  // Fetches with chunks that are not started.
    std::uint64_t elements_open = 0;
  };

  /// The sum of a subtree, or of several.
  struct Term {
    kernels::Source source;
    std::optional<std::uint32_t> buffer;  // Unset for a single push that is read in place.
    std::size_t additions = 0;            // As for a `Subtree`.
  };

  struct OpenChunk {
    std::shared_ptr<ShardFetch> fetch;
    std::uint64_t index = 0;
    store::ElementRange range;
    std::span<const Subtree> unasked;
    std::vector<Term> terms;
    std::size_t awaited = 0;

    [[nodiscard]] bool is_whole() const { return unasked.empty() && awaited == 0; }
  };
  using Chunks = std::list<OpenChunk>;

  struct Buffer {
    store::PageBuffer memory;
    const DensePush* sender = nullptr;  // Null unless it is awaited.
    Chunks::iterator chunk;
    std::size_t term = 0;
  };

  bool start_chunk();
  bool ask(Chunks::iterator chunk);
  void add_mapped(OpenChunk& chunk, const Subtree& subtree);
  void request(Chunks::iterator chunk, const Subtree& subtree);
  void fold(OpenChunk& chunk);
  [[nodiscard]] std::uint32_t take_buffer();
  void arrived(std::uint32_t buffer);
  void finish(Chunks::iterator chunk);
  [[nodiscard]] std::span<float> space(std::uint32_t buffer, const OpenChunk& chunk);

  wire::JobContext context_;
  const LostWorkers& lost_;
  std::vector<Buffer> buffers_;
  std::vector<std::uint32_t> free_;
  std::map<wire::WorkerIndex, Lane> lanes_;
  wire::WorkerIndex last_lane_ = 0;
  std::vector<kernels::Source> sources_;
  Chunks open_;
  Chunks whole_;
  Chunks spare_;  // Kept for the capacity of their vectors.
  // Only the newest chunk can wait for buffers, so older ones always finish and free some.
  std::optional<Chunks::iterator> short_of_buffers_;
};

}  // namespace shardwell::server
