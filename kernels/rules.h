#pragma once

#include <variant>

// The constants of one update under each rule. Whatever depends on the step (the schedule, bias
// corrections) is already folded in. rules.inc holds the arithmetic.

namespace shardwell::kernels {

/// The most floats of state that a rule keeps per parameter.
inline constexpr int kMaxSlots = 3;

struct AssignRule {
  static constexpr int kSlots = 0;
};

struct AddRule {
  static constexpr int kSlots = 0;
};

struct SgdRule {
  static constexpr int kSlots = 0;
  float lr, weight_decay;
};

struct MomentumRule {
  static constexpr int kSlots = 1;
  float lr, weight_decay, momentum;
  float intake;  ///< 1 - dampening, but 1 on the first step.
  bool nesterov;
  float shrink = 1;  ///< Decoupled weight decay, as a factor on the weight.
};

/// Adam and AdamW.
struct AdamRule {
  static constexpr int kSlots = 2;
  float step_size;  ///< lr / (1 - beta1^t)
  float unbias;     ///< 1 / sqrt(1 - beta2^t)
  float intake1;    ///< 1 - beta1
  float beta2;
  float intake2;  ///< 1 - beta2
  float eps;
  float weight_decay;  ///< Adam's; 0 for AdamW.
  float shrink;        ///< AdamW's 1 - lr * weight_decay; 1 for Adam.
};

struct AdagradRule {
  static constexpr int kSlots = 1;
  float lr, weight_decay, eps;
  float eps_in_root = 0;
  float shrink = 1;
};

/// One slot is the plain rule; the second adds momentum, and the third centers.
template <int Slots>
struct RmsPropRule {
  static constexpr int kSlots = Slots;
  float lr = 0, weight_decay = 0, alpha = 0;
  float intake = 1;  ///< 1 - alpha
  float eps = 0, momentum = 0;
  float eps_in_root = 0;
  float shrink = 1;
  float gain = 1;  ///< On what enters the velocity.
};

struct FtrlRule {
  static constexpr int kSlots = 2;
  float inverse_lr, beta, l1, l2;
};

using Rule = std::variant<AssignRule, AddRule, SgdRule, MomentumRule, AdamRule, AdagradRule,
                          RmsPropRule<1>, RmsPropRule<2>, RmsPropRule<3>, FtrlRule>;

[[nodiscard]] inline int slot_count(const Rule& rule) {
  return std::visit([](const auto& alternative) { return alternative.kSlots; }, rule);
}

}  // namespace shardwell::kernels
