#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shardwell/buffer.h"
#include "shardwell/export.h"
#include "shardwell/handle.h"
#include "shardwell/table.h"
#include "shardwell/tensor.h"
#include "shardwell/work_queue.h"

namespace shardwell {

namespace client {
class CommitOperation;
}

/// What became of a commit.
struct StepResult {
  /// The job's steps count from 1, rejected ones too. In async mode each commit is a step.
  std::uint64_t number = 0;
  /// False if a value was not finite or too large. No variable has changed then, and in sync mode
  /// the step is lost to every worker, as it would be in one process.
  bool accepted = false;
  /// Why it was rejected, with the worker and the variable.
  std::string reason;
  /// The samples of all workers that took part.
  std::uint64_t samples = 0;
  /// The gradients' joint L2 norm before clipping, if the step had a norm to clip to.
  double gradient_norm = 0;
  /// Under `Checkpoints::manual`: one is due, so call `Worker::checkpoint` before the next step.
  bool wants_checkpoint = false;
  /// The job has been interrupted, and this step was the last. See `Worker::should_stop`.
  bool should_stop = false;
  /// How many workers took part.
  int workers = 0;
};

/// A commit that goes on while the caller computes. It borrows nothing and may be dropped.
class SHARDWELL_API
    StepHandle {  // NOLINT(*-special-member-functions): one assignment both copies and moves.
 public:
  StepHandle(const StepHandle& other) = default;
  StepHandle(StepHandle&& other) noexcept = default;
  StepHandle& operator=(StepHandle other) noexcept;
  ~StepHandle() = default;

  /// Blocks until every ps has applied the step. Throws if the job has failed.
  StepResult wait();

  /// Whether `wait` would return at once. Throws if the job has failed.
  [[nodiscard]] bool done();

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL StepHandle(std::shared_ptr<runtime::RankRuntime> node,
                                std::shared_ptr<client::CommitOperation> commit);

  std::shared_ptr<runtime::RankRuntime> node_;
  std::shared_ptr<client::CommitOperation> commit_;
};

/// One worker's share of an update. Nothing takes effect before `commit`, and a step that is
/// destroyed uncommitted has no effect. Only the commit and the reads of means wait for other
/// workers.
class [[nodiscard]] SHARDWELL_API Step {
 public:
  Step(Step&& other) noexcept = default;
  Step& operator=(Step&& other) noexcept;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  /// Copies `gradient`, the mean over this step's samples. Several pushes to one tensor add up.
  void push(const Tensor& tensor, Buffer<const float> gradient);

  /// The same from 16-bit gradients. They are summed and applied in float32.
  void push(const Tensor& tensor, Buffer<const Float16> gradient);
  void push(const Tensor& tensor, Buffer<const BFloat16> gradient);

  /// Like `push`, but copies in the background.
  Handle push_async(const Tensor& tensor, Buffer<const float> gradient);
  Handle push_async(const Tensor& tensor, Buffer<const Float16> gradient);
  Handle push_async(const Tensor& tensor, Buffer<const BFloat16> gradient);

  /// Like `push`, but a gradient on a GPU may be read where it lies. So leave it unchanged until
  /// the step is applied or destroyed.
  void push_in_place(const Tensor& tensor, Buffer<const float> gradient);
  void push_in_place(const Tensor& tensor, Buffer<const Float16> gradient);
  void push_in_place(const Tensor& tensor, Buffer<const BFloat16> gradient);

  /// Lends the memory from which the ps will read the gradient, which saves the copy of `push`.
  /// Write every element before the commit, and none after it.
  [[nodiscard]] std::span<float> gradient(const Tensor& tensor);

  /// Lends what this step has pushed to the tensor, so that the caller can free its own copy. It
  /// waits for the copies of `push_async`. The span lasts until the job ends, or this or a later
  /// step writes to the tensor. It is empty without a push, and where shards are on GPUs.
  [[nodiscard]] std::span<const float> pushed(const Tensor& tensor) const;

  /// Says that the tensor's gradient is complete: written, or with all writes queued on its stream.
  /// It can then leave while the backward pass goes on. A push between hosts needs no such call.
  /// Over NCCL, make no NCCL call of your own from here until the commit has returned.
  void mark_ready(const Tensor& tensor);

  /// Like `gradient`, on this worker's GPU. Queue the writes on `stream` before the commit, which
  /// waits for them. The stream must last until the step is committed or destroyed.
  [[nodiscard]] Buffer<float> cuda_gradient(const Tensor& tensor, CudaStream stream);

  /// Replaces the tensor's values. Of several workers in a sync step the lowest wins, and the
  /// others' gradients for this tensor are ignored.
  void assign(const Tensor& tensor, Buffer<const float> values);

  /// Adds to a tensor that has no optimizer. What several workers add is summed, not averaged.
  void add(const Tensor& tensor, Buffer<const float> values);

  /// The same for a table, with a row for each id. The rows of an id that comes several times, in
  /// one call or in many, are summed, and the optimizer is applied to it once.
  void push(const Table& table, Ids ids, Buffer<const float> gradients);
  Handle push_async(const Table& table, Ids ids, Buffer<const float> gradients);
  void add(const Table& table, Ids ids, Buffer<const float> rows);

  /// Pushes the gradient of `Table::pull_bags`, with a row for each bag. It is the same as a `push`
  /// of that row, times the weight, for each of the bag's ids.
  void push_bags(const Table& table, const Bags& bags, Buffer<const float> gradients);

  /// Replaces rows, after other workers' gradients have been applied. For each id the lowest
  /// worker's last row wins.
  void assign(const Table& table, Ids ids, Buffer<const float> rows);

  /// Removes rows with their optimizer state, after all else that the step does to the table. The
  /// ids then read as new.
  void erase(const Table& table, Ids ids);

  /// Sets the rate that the variable's schedule multiplies, from this step on, even if the step is
  /// rejected. Of several workers in a sync step the lowest wins.
  void set_learning_rate(const Tensor& tensor, double lr);
  void set_learning_rate(const Table& table, double lr);

  /// The same for every variable with an optimizer that this worker has declared.
  void set_learning_rate(double lr);

  /// Replaces `Options::clip_norm` for this step. Of several workers in a sync step the lowest
  /// wins.
  void clip_norm(double norm);

  /// Copies bytes of the caller's own, such as its place in the data, for every checkpoint from
  /// this step on until others are given. Of several workers in a sync step the lowest wins.
  void remember(Buffer<const std::byte> bytes);

  /// Has work that this worker took count as done with this step, even if that is rejected.
  void complete(const WorkQueue& queue, Work work);

  /// The gradients that the step would apply to these tensors, before scaling and clipping: the
  /// means over all workers. It waits until each of them has called this too, or has committed. The
  /// step stays open.
  ///
  /// If another worker waits in a collective meanwhile, and joins the step later, the commit ends
  /// the job with a usage error.
  ///
  /// A mean is empty if no worker has pushed to its tensor, and all are NaN if the step would be
  /// rejected. They are valid until the next such call. Not for shards on GPUs, nor under top-k.
  [[nodiscard]] std::vector<std::span<const float>> mean_gradients(std::span<const Tensor> tensors);

  /// The L2 norms of those means: the tensors', and then the tables'. It waits in the same way, but
  /// moves no mean, and works for shards on GPUs too.
  [[nodiscard]] std::vector<double> gradient_norms(std::span<const Tensor> tensors,
                                                   std::span<const Table> tables = {});

  /// Multiplies all of this worker's gradients in the step by a factor from 0 to 1. If every worker
  /// gives the same, nothing is sent again.
  void scale_gradients(double factor);

  /// Ends the step, and blocks until every ps has applied it.
  StepResult commit();

  /// Ends the step. Later calls queue behind it. Waits only for this worker's previous commit.
  StepHandle commit_async();

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL explicit Step(std::shared_ptr<runtime::RankRuntime> node);
  SHARDWELL_INTERNAL void drop() noexcept;

  std::shared_ptr<runtime::RankRuntime> node_;  // Null once committed.
};

}  // namespace shardwell
