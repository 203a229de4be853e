#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <span>
#include <vector>

#include "server/update/chunk_fetcher.h"
#include "store/optimizers.h"
#include "store/tensor/blocks.h"

namespace shardwell::server {

/// All pushes of one step to one tensor's shard.
struct DenseInput {
  wire::VariableId variable = 0;
  store::ShardLayout layout;
  std::vector<DensePush> parts;
  bool is_gradient = false;
  store::UpdateOp change{};
  std::vector<DensePush> ignored{};  ///< Those that an assignment overrides.
  bool was_measured = false;         ///< Whether this step has already computed its norm.

  /// The parts, and then the ignored ones.
  template <class Visit>
  void for_each_part(Visit visit) const {
    for (const DensePush& part : parts) visit(part);
    for (const DensePush& part : ignored) visit(part);
  }
};

/// One pass over every chunk of some shards, in no fixed order.
struct DenseAggregation {
  using Use =
      std::function<void(std::size_t input, std::uint64_t chunk, std::span<const kernels::Source>)>;

  std::span<const DenseInput> inputs;  ///< They must live until `done` is called.
  Use use;
  /// Called after the last `use`. It may start another aggregation.
  std::function<void()> done;
};

/// Aggregates the workers' dense pushes chunk by chunk. Concurrent aggregations take turns, so that
/// one slow link does not block the others.
class DenseAggregator {
 public:
  DenseAggregator(const wire::JobContext& context, const LostWorkers& lost)
      : fetcher_(context, lost) {}

  void start(DenseAggregation aggregation) { running_.push_back({std::move(aggregation)}); }
  [[nodiscard]] ChunkFetcher& fetcher() { return fetcher_; }
  [[nodiscard]] const ChunkFetcher& fetcher() const { return fetcher_; }

  /// Processes about one chunk. Returns false if there was nothing to do.
  bool advance();

  /// The bytes of values that aggregations have taken from workers.
  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }

 private:
  struct Running {
    DenseAggregation aggregation;
    std::uint32_t input = 0;  // The next chunk to start.
    std::uint32_t chunk = 0;
    std::uint64_t open = 0;  // The elements of chunks that are started and not yet used.

    [[nodiscard]] bool all_started() const { return input == aggregation.inputs.size(); }
    /// Eight chunks in flight fill a link. More would leave the cache before they are used.
    [[nodiscard]] bool wants_more() const {
      return !all_started() && open < 8 * store::kChunkElements;
    }
  };

  std::uint64_t start_next_chunk(Running& running);
  bool finish_one();

  ChunkFetcher fetcher_;
  std::list<Running> running_;
  std::uint64_t bytes_in_ = 0;
};

}  // namespace shardwell::server
