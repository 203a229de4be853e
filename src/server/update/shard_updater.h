#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "server/checkpointing/shard_checkpointer.h"
#include "server/nccl/nccl_aggregator.h"
#include "server/update/early_reduction.h"
#include "server/update/step_update.h"

namespace shardwell::server {

/// One ps's side of steps: keeps the workers' commits, and runs a `StepUpdate` for each attempt
/// that ps 0 announces. Steps are applied, and saves begun, in the order that ps 0 gives.
class ShardUpdater {
 public:
  /// `nccl` is null unless the shards of tensors are on the GPU.
  ShardUpdater(const wire::JobContext& context, ServedVariables& variables, ChunkFetcher& fetcher,
               SparseAggregator& sparse, NcclAggregator* nccl, ShardCheckpointer& checkpointer,
               const LostWorkers& lost);

  void receive(wire::WorkerIndex worker, const wire::Offer& offer);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::WithdrawOffers withdraw);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::Commit commit);
  void receive(wire::Receipt receipt);

  void receive(wire::PrepareStep prepare) { unprepared_.push_back(std::move(prepare)); }
  void receive(wire::DiscardStep discard);
  void receive(wire::StepOrder order) { orders_.emplace_back(std::move(order)); }
  void receive(wire::StepVerdict verdict) { verdicts_[verdict.attempt] = std::move(verdict.fault); }
  void receive(wire::SaveShards save) { orders_.emplace_back(std::move(save)); }

  /// The worker's commit that is not applied yet, or null.
  [[nodiscard]] const wire::Commit* commit_of(wire::WorkerIndex worker) const;
  /// A step that has been ordered, and that this ps cannot apply without the worker.
  [[nodiscard]] std::optional<std::uint64_t> step_that_needs(wire::WorkerIndex worker) const;
  [[nodiscard]] bool awaits_verdict() const;
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// Begins the next attempt, step or save that can begin. Returns false if there is none.
  bool begin_next();
  /// Does about one chunk's work on those that have begun. Returns false if there was none to do.
  bool advance();

  /// Of the dense pushes in host memory that have been applied, and of previews.
  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }
  [[nodiscard]] std::uint64_t bytes_out() const { return reducer_.bytes_out(); }

 private:
  bool begin_prepare();
  bool begin_order();
  [[nodiscard]] bool has_room_to_prepare() const;
  /// Null if a commit is missing.
  [[nodiscard]] StepUpdate* open(wire::AttemptId attempt,
                                 const std::vector<wire::WorkerIndex>& workers, bool is_rejected);
  void conclude(StepUpdate& update);
  void conclude_reading(const StepUpdate& update);
  bool acknowledge_withdrawals();

  wire::JobContext context_;
  ChunkFetcher& fetcher_;
  ShardCheckpointer& checkpointer_;
  const LostWorkers& lost_;
  DenseReducer reducer_;
  EarlyReduction early_;
  store::RowMerger merger_;
  StepUpdate::Services services_;

  std::map<wire::WorkerIndex, std::shared_ptr<const WorkerCommit>> commits_;
  std::vector<std::pair<wire::WorkerIndex, wire::RequestId>> withdrawals_;
  std::deque<wire::PrepareStep> unprepared_;
  std::deque<std::variant<wire::StepOrder, wire::SaveShards>> orders_;
  std::map<wire::AttemptId, std::string> verdicts_;  // They may come before their step has begun.
  std::map<wire::AttemptId, StepUpdate> open_;
  std::size_t applying_ = 0;
  std::uint64_t bytes_in_ = 0;
};

}  // namespace shardwell::server
