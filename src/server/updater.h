#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "server/gpu_sweeper.h"
#include "server/keeper.h"
#include "server/row_sweeper.h"
#include "server/sweeper.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// Applies the workers' commits to this ps's shards, in the order that ps 0 gives.
class Updater {
 public:
  /// `gpu_sweeper` is null unless the shards of tensors are on the GPU.
  Updater(const wire::Context& context, Variables& variables, Sweeper& sweeper,
          RowSweeper& row_sweeper, GpuSweeper* gpu_sweeper, Keeper& keeper, const Lost& lost);

  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Commit commit);
  void receive(wire::Order order) { orders_.emplace_back(std::move(order)); }
  void receive(wire::Save save) { orders_.emplace_back(std::move(save)); }
  void receive(const wire::Norm& norm);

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
    wire::Ticket ticket = 0;
    wire::Commit commit;
  };

  struct Update {
    std::vector<wire::WorkerIndex> workers;
    StepResult result;
    double clip_norm = 0;
    std::vector<Input> inputs;
    std::vector<RowInput> row_inputs;
    std::vector<store::Change> row_changes;  // What gradients do, for each of the row inputs.
    wire::Measured measured;
    int sweeps = 0;  // Under way.
  };

  void begin(wire::Order order);
  void report_loss(std::uint64_t step, wire::WorkerIndex worker) const;
  [[nodiscard]] store::Change next_gradient_change(wire::VariableId id, const Update& update);
  void plan(Update& update);
  void plan_rows(Update& update);
  void measure(Update& update);
  void apply(Update& update, float scale);
  void sweep(Update& update, Sweep::Use use, RowSweep::Use use_rows,
             void (Updater::*then)(Update&));
  void report_norms(Update& update);
  void finish(Update& update);

  wire::Context context_;
  Variables& variables_;
  Sweeper& sweeper_;
  RowSweeper& row_sweeper_;
  GpuSweeper* gpu_sweeper_;
  Keeper& keeper_;
  const Lost& lost_;
  std::vector<std::optional<Committed>> commits_;  // By worker; each has one at most.
  store::RowMerger merger_;
  std::deque<std::variant<wire::Order, wire::Save>> orders_;
  std::map<std::uint64_t, Update> open_;  // By step.
};

}  // namespace shardwell::server
