#pragma once

#include <cstdint>
#include <variant>

// Rules and defaults are those of torch.optim, unless a comment says otherwise. Name the fields
// that you set: later releases append more.

namespace shardwell {

/// The variable changes only by `Step::assign` and `Step::add`.
struct NoOptimizer {
  friend bool operator==(const NoOptimizer&, const NoOptimizer&) = default;
};

/// Plain gradient descent. Keeps no state. Its default rate and `Momentum`'s are ten times
/// torch.optim's.
struct Sgd {
  double lr = 0.01;
  double weight_decay = 0;
  friend bool operator==(const Sgd&, const Sgd&) = default;
};

/// `torch.optim.SGD` with momentum. Keeps one float per parameter.
struct Momentum {
  double lr = 0.01;
  double momentum = 0.9;
  double dampening = 0;
  bool nesterov = false;
  double weight_decay = 0;
  friend bool operator==(const Momentum&, const Momentum&) = default;
};

/// Adam, with weight decay added to the gradient. Keeps two floats per parameter.
struct Adam {
  double lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  friend bool operator==(const Adam&, const Adam&) = default;
};

/// Adam, with weight decay applied to the weights. Keeps two floats per parameter.
struct AdamW {
  double lr = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
  friend bool operator==(const AdamW&, const AdamW&) = default;
};

/// Keeps one float per parameter.
struct Adagrad {
  double lr = 0.01;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator = 0;
  double eps = 1e-10;
  friend bool operator==(const Adagrad&, const Adagrad&) = default;
};

/// Keeps one float per parameter; two with momentum; three when centered.
struct RmsProp {
  double lr = 0.01;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  friend bool operator==(const RmsProp&, const RmsProp&) = default;
};

/// FTRL-Proximal (McMahan et al., 2013), whose alpha is `lr`. It starts from the variable's
/// initial values, where the paper starts from zero. Keeps two floats per parameter.
struct Ftrl {
  double lr = 0.1;
  double beta = 1;
  double l1 = 0;
  double l2 = 0;
  friend bool operator==(const Ftrl&, const Ftrl&) = default;
};

/// For tables: Adagrad on the mean square of a row's gradient. Keeps one float per row.
struct RowwiseAdagrad {
  double lr = 0.01;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator = 0;
  double eps = 1e-10;
  friend bool operator==(const RowwiseAdagrad&, const RowwiseAdagrad&) = default;
};

/// The rule that a ps applies to a variable. Later releases append more.
using Optimizer =
    std::variant<NoOptimizer, Sgd, Momentum, Adam, AdamW, Adagrad, RmsProp, Ftrl, RowwiseAdagrad>;

/// Whose arithmetic an optimizer follows, where the frameworks differ.
enum class Convention : std::uint8_t {
  pytorch,
  /// Weight decay shrinks the weights, and is never added to the gradient. A velocity sums
  /// gradients times their learning rates, without dampening. Adam adds `eps` before its bias
  /// correction, and `Adagrad` and `RmsProp` add it under the root. Not for `Ftrl` or
  /// `RowwiseAdagrad`.
  keras,
};

/// The rate stays as it is.
struct NoDecay {
  friend bool operator==(const NoDecay&, const NoDecay&) = default;
};

/// Multiplies the rate by `factor` after each `every` steps.
struct StepDecay {
  std::uint64_t every = 1;
  double factor = 0.1;
  friend bool operator==(const StepDecay&, const StepDecay&) = default;
};

/// Lowers the rate along half a cosine over `steps` steps to `floor` times itself, and stays there.
struct CosineDecay {
  std::uint64_t steps = 1;
  double floor = 0;
  friend bool operator==(const CosineDecay&, const CosineDecay&) = default;
};

/// A factor on the learning rate, by the job's step number.
struct Schedule {
  /// Step s of these first steps runs at s / `warmup_steps` of the rate. The decay starts after.
  std::uint64_t warmup_steps = 0;
  std::variant<NoDecay, StepDecay, CosineDecay> decay{};
  friend bool operator==(const Schedule&, const Schedule&) = default;
};

}  // namespace shardwell
