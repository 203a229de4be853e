#pragma once

#include <span>

#include "data/dataset.h"
#include "shardwell/optimizer.h"
#include "train/config.h"

// With W workers in async mode a gradient is about W - 1 updates old when it is applied. With the
// settings of a sync job that makes training swing, and costs ten points of accuracy at W = 8.
// So what the user has left open is set as if W commits were one sync step.

namespace shardwell::train {

/// `commits` is how many are under way at once: 1 in sync mode, else the number of workers.
[[nodiscard]] Optimizer spread_over(const OptimizerChoice& choice, int commits);

/// Whether the optimizer moves steadily enough for a `WeightPrediction` to help.
[[nodiscard]] bool is_predictable(const Optimizer& optimizer);

/// Extrapolates a tensor along its path since this worker's last pull, so that a gradient is taken
/// nearer to where it will be applied.
class WeightPrediction {
 public:
  /// One interval covers the delay. The second damps the swing, as Nesterov's look-ahead does.
  static constexpr float kIntervals = 2;

  /// The result lasts until the next call.
  [[nodiscard]] std::span<const float> advance(std::span<const float> pulled);

 private:
  data::Floats last_;
  data::Floats ahead_;
};

}  // namespace shardwell::train
