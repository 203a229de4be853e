#pragma once

#include <vector>

#include "data/dataset.h"
#include "data/encoding.h"
#include "kernels/samples.h"
#include "train/matrix.h"

namespace shardwell::train {

using kernels::Outcome;

/// Cross-entropy, or for a regression the squared error.
struct Objective {
  data::Task task = data::Task::multiclass;
  std::vector<float> class_weights{};  ///< Empty if all are 1.
  float logit_offset = 0;              ///< Is added to a binary job's outputs.

  /// Replaces the outputs with the gradient of the batch's mean weighted loss.
  void apply(Matrix& outputs, const data::Batch& batch, std::vector<Outcome>& outcomes) const;

  /// Gives each outcome its label and weight, and returns the work that is left of `apply`.
  [[nodiscard]] kernels::Scoring prepare(float* outputs, std::size_t width,
                                         const data::Batch& batch,
                                         std::vector<Outcome>& outcomes) const;
};

}  // namespace shardwell::train
