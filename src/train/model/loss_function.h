#pragma once

#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/features/feature_encoding.h"
#include "kernels/samples.h"
#include "train/model/cpu/matrix.h"

// The loss of the built-in models.

namespace shardwell::train {

using kernels::Outcome;

/// Cross-entropy, or for a regression the squared error.
struct LossFunction {
  data::TaskKind task = data::TaskKind::multiclass;
  std::vector<float> class_weights{};  ///< Empty if all are 1.
  float logit_offset = 0;              ///< Is added to a binary job's outputs.

  /// Replaces the outputs with the gradient of the batch's mean weighted loss.
  void apply(Matrix& outputs, const data::Batch& batch, std::vector<Outcome>& outcomes) const;

  /// Gives each sample's outcome its label and weight, and returns the work that is left of
  /// `apply`. The caller fills in that work's `outputs` and `width`.
  [[nodiscard]] kernels::Scoring prepare(const data::Batch& batch,
                                         std::span<Outcome> outcomes) const;
};

}  // namespace shardwell::train
