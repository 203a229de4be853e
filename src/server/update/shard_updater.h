#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "server/checkpointing/shard_checkpointer.h"
#include "server/nccl/nccl_aggregator.h"
#include "server/update/dense_aggregator.h"
#include "server/update/sparse_aggregator.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// Applies the workers' commits to this ps's shards, in the order that ps 0 gives.
class ShardUpdater {
 public:
  /// `nccl` is null unless the shards of tensors are on the GPU.
  ShardUpdater(const wire::JobContext& context, ServedVariables& variables, DenseAggregator& dense,
               SparseAggregator& sparse, NcclAggregator* nccl, ShardCheckpointer& checkpointer,
               const LostWorkers& lost);

  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::Commit commit);
  void receive(wire::StepOrder order) { orders_.emplace_back(std::move(order)); }
  void receive(wire::SaveShards save) { orders_.emplace_back(std::move(save)); }
  void receive(const wire::GlobalNorm& norm);

  [[nodiscard]] bool has_commit_of(wire::WorkerIndex worker) const {
    return worker < commits_.size() && commits_[worker];
  }
  /// A step that has been ordered with this worker in it, and is not applied yet.
  [[nodiscard]] std::optional<std::uint64_t> open_step_of(wire::WorkerIndex worker) const;
  /// REQUIRES: the worker has been added to the lost workers.
  void lose(wire::WorkerIndex worker);

  /// Begins the next step if its commits have arrived, or the next save if no step is under way.
  /// Returns false if it could do neither.
  bool advance();

 private:
  struct Committed {
    wire::RequestId request_id = 0;
    wire::Commit commit;
  };

  struct StepUpdate {
    std::vector<wire::WorkerIndex> workers;
    StepResult result;
    double clip_norm = 0;
    std::vector<DenseInput> inputs;
    std::vector<SparseInput> row_inputs;
    std::vector<store::UpdateOp> row_changes;  // What gradients do, for each of the row inputs.
    wire::PartialNorms measured;
    int aggregations = 0;  // Under way.
  };

  void begin(wire::StepOrder order);
  void report_loss(std::uint64_t step, wire::WorkerIndex worker) const;
  [[nodiscard]] store::UpdateOp next_gradient_change(wire::VariableId id, const StepUpdate& update);
  void plan(StepUpdate& update);
  void plan_rows(StepUpdate& update);
  void measure(StepUpdate& update);
  void apply(StepUpdate& update, float scale);
  void aggregation(StepUpdate& update, DenseAggregation::Use use, SparseAggregation::Use use_rows,
                   void (ShardUpdater::*then)(StepUpdate&));
  void report_norms(StepUpdate& update);
  void finish(StepUpdate& update);

  wire::JobContext context_;
  ServedVariables& variables_;
  DenseAggregator& dense_;
  SparseAggregator& sparse_;
  NcclAggregator* nccl_;
  ShardCheckpointer& checkpointer_;
  const LostWorkers& lost_;
  std::vector<std::optional<Committed>> commits_;  // By worker; each has one at most.
  store::RowMerger merger_;
  std::deque<std::variant<wire::StepOrder, wire::SaveShards>> orders_;
  std::map<std::uint64_t, StepUpdate> open_;  // By step.
};

}  // namespace shardwell::server
