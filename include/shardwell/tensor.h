#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shardwell/buffer.h"
#include "shardwell/export.h"
#include "shardwell/handle.h"
#include "shardwell/initializer.h"
#include "shardwell/optimizer.h"
#include "shardwell/shape.h"

namespace shardwell {

namespace client {
struct DeclaredVariable;
}

/// How a tensor starts and changes. Name the fields that you set: later releases append more.
struct TensorOptions {
  Initializer init{};
  Optimizer optimizer{};
  Schedule schedule{};
  /// Clamps each element of the averaged gradient to this magnitude, after `clip_norm`. 0 is off.
  double clip_value = 0;
  Convention convention = Convention::pytorch;
};

/// What a tensor's optimizer has learnt.
struct OptimizerState {
  std::uint64_t updates = 0;
  /// Each is as large as the tensor. Momentum: the velocity. Adam: the mean, the mean square.
  /// Adagrad: the sum of squares. RmsProp: the mean square, the velocity, the mean. Ftrl: n, z.
  std::vector<std::vector<float>> slots;
};

/// A dense variable of floats that lives on the ps ranks. Copies refer to the same variable.
class SHARDWELL_API Tensor {
 public:
  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] const Shape& shape() const noexcept;
  /// The number of elements.
  [[nodiscard]] std::size_t size() const noexcept;

  /// Copies the current values, which include all of this worker's commits, into `values`.
  void pull(Buffer<float> values) const;

  /// The same without `Options::compression`, for saving a model.
  void pull_exact(Buffer<float> values) const;

  /// Starts a pull. In sync mode it gives the values that a blocking pull would give at this place
  /// in the program: started before a commit, it does not see that step.
  Handle pull_async(Buffer<float> values) const;

  /// Lends the values that `pull` would copy. In sync mode, with the whole tensor on this
  /// host, that is the memory of the ps ranks. They last until this worker commits, sits out,
  /// saves, enters a collective, calls a queue of any kind or tasks, leaves, or views this tensor
  /// again.
  [[nodiscard]] std::span<const float> view() const;

  /// The same on this worker's GPU, for work that is queued on `stream` while they last. The stream
  /// must last as long. Where tensors live on GPUs, a sync step leaves the new values here, and
  /// after `commit_async` it is the stream that waits for them, not the caller.
  [[nodiscard]] Buffer<const float> cuda_view(CudaStream stream) const;

  /// Offers GPU memory that has the tensor's current values, to serve as this worker's copy of
  /// them. Commits then write there, and a pull into it copies nothing. Returns false, and changes
  /// nothing, for host memory and where the layout does not allow that.
  ///
  /// The memory and its stream must last through all later commits and views, or until other memory
  /// is bound. Write to it only what you `assign` next. The call ends this worker's views.
  bool bind(Buffer<float> values) const;  // NOLINT(*-use-nodiscard): pulls are right either way.
  /// The same for the values rounded to bfloat16, which the update kernel then writes as it goes.
  /// Only a lone process allows it.
  [[nodiscard]] bool bind(Buffer<BFloat16> values) const;

  /// Copies the optimizer's state, or replaces it. Both are for moving a model in and out, and take
  /// effect at once, outside of steps.
  [[nodiscard]] OptimizerState optimizer_state() const;
  void set_optimizer_state(const OptimizerState& state) const;

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Tensor(std::shared_ptr<runtime::RankRuntime> node,
                            client::DeclaredVariable* variable);

  std::shared_ptr<runtime::RankRuntime> node_;
  client::DeclaredVariable* variable_;
};

}  // namespace shardwell
