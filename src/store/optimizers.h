#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "kernels/rules.h"
#include "store/spec.h"

// Turns optimizer options and schedules into the constants of the update kernels.

namespace shardwell::store {

/// How a step applies pushed values to a variable: it scales them, clamps them, and runs a rule.
struct UpdateOp {
  kernels::Rule rule;
  float scale = 1;
  float limit = std::numeric_limits<float>::infinity();
  std::uint64_t step = 0;  ///< Seeds the rounding of 16-bit rows.
};

/// The largest gradient that a step may carry. Its square, and any sum of such squares, is finite.
inline constexpr float kMaxGradient = 0x1p50F;

/// "Adam", or "no optimizer".
[[nodiscard]] std::string_view name_of(const Optimizer& optimizer);

/// Throws a usage error that names the first hyperparameter out of its range.
void check(const OptimizerConfig& config);
void check_learning_rate(double lr);

/// 0 without an optimizer.
[[nodiscard]] double learning_rate(const Optimizer& optimizer);
void set_learning_rate(Optimizer& optimizer, double lr);

/// The factor on the learning rate at the job's step `step`, which counts from 1.
[[nodiscard]] double rate_factor(const Schedule& schedule, std::uint64_t step);

/// The constants for a variable's update number `update`, made at the job's step `step`. Both
/// count from 1; they differ once the variable has been left out of a step.
[[nodiscard]] kernels::Rule rule_for(const OptimizerConfig& config, std::uint64_t update,
                                     std::uint64_t step);

/// The same with the clipping by value: all that a step does with a gradient that it has not
/// scaled.
[[nodiscard]] UpdateOp gradient_op(const OptimizerConfig& config, std::uint64_t update,
                                   std::uint64_t step);

/// How many floats of state the optimizer keeps per parameter.
[[nodiscard]] int slot_count(const OptimizerConfig& config);

/// What the first slot of state starts from. The others start from zero.
[[nodiscard]] float first_slot_value(const Optimizer& optimizer);

/// The state that follows a new row of `width` floats.
[[nodiscard]] std::vector<float> first_row_state(const OptimizerConfig& config, std::size_t width);

}  // namespace shardwell::store
