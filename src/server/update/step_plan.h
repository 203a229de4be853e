#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "server/variables.h"
#include "store/optimizers.h"
#include "wire/port.h"

// Regroups the commits of a step by variable.

namespace shardwell::server {

/// One worker's push to a tensor. The worker keeps the values until the step is applied.
struct DensePush {
  wire::WorkerIndex worker = 0;
  wire::Push push{};
  float weight = 1;
  const float* mapped = nullptr;  ///< The first element of the shard, if this process can map it.
  wire::RequestId declaration = wire::kNoRequest;  ///< Set for a declaration's values.
};

/// All pushes of one step to one tensor's shard.
struct DenseInput {
  wire::VariableId variable = 0;
  store::ShardLayout layout;
  std::vector<DensePush> parts;
  bool is_gradient = false;
  store::UpdateOp change{};
  std::vector<DensePush> ignored{};  ///< Those that an assignment overrides.
  bool was_measured = false;         ///< Whether this step has already computed its norm.

  [[nodiscard]] bool is_mapped() const {
    return std::ranges::all_of(parts, [](const DensePush& part) { return part.mapped != nullptr; });
  }

  /// The parts, and then the ignored ones.
  template <class Visit>
  void for_each_part(Visit visit) const {
    for (const DensePush& part : parts) visit(part);
    for (const DensePush& part : ignored) visit(part);
  }
};

/// One worker's push of table rows to this ps. The worker keeps them until the step is applied.
struct SparsePush {
  wire::WorkerIndex worker = 0;
  wire::RequestId request_id = 0;
  wire::RowPush push;
  float weight = 1;
  const std::byte* mapped = nullptr;  ///< All of its rows, if this process can map them.
};

/// The workers' rows for one table, in worker order. There may be none for this ps.
struct SparseInput {
  wire::VariableId variable = 0;
  std::size_t width = 0;
  std::vector<SparsePush> parts{};
  bool has_gradients = false;  ///< For any ps, so that all count the same updates.
  store::UpdateOp change{};    ///< What those do.

  [[nodiscard]] bool is_mapped() const {
    return std::ranges::all_of(parts,
                               [](const SparsePush& part) { return part.mapped != nullptr; });
  }
};

struct WorkerCommit {
  wire::WorkerIndex worker = 0;
  wire::RequestId request_id = 0;
  wire::Commit commit;
};

/// In worker order.
using StepCommits = std::vector<std::shared_ptr<const WorkerCommit>>;

/// Both lists are by ascending variable. The inputs' `change` is not set yet.
struct StepPlan {
  std::vector<DenseInput> dense;
  std::vector<SparseInput> sparse;
  /// Multiplies the summed gradients. If the workers' scales differ, they are in the weights
  /// instead. A step that only reads ignores them.
  float scale = 1;
};

[[nodiscard]] StepPlan plan_step(const wire::JobContext& context, ServedVariables& variables,
                                 const StepCommits& commits);

/// `samples` are those of the worker, and `all_samples` those of the step.
[[nodiscard]] DensePush dense_push(const wire::JobContext& context,
                                   const store::ShardLayout& layout, wire::WorkerIndex worker,
                                   const wire::Push& push, std::uint64_t samples,
                                   std::uint64_t all_samples);

[[nodiscard]] std::uint64_t samples_of(const StepCommits& commits);

/// For an assignment or an addition.
[[nodiscard]] inline store::UpdateOp plain_op(wire::PushKind kind) {
  if (kind == wire::PushKind::assign) return {kernels::AssignRule{}};
  return {kernels::AddRule{}};
}

}  // namespace shardwell::server
