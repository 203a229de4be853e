#pragma once

#include <vector>

#include "data/dataset.h"
#include "data/encoding.h"
#include "train/matrix.h"

namespace shardwell::train {

/// What became of one sample.
struct Outcome {
  float loss = 0;
  float weight = 1;
  float label = 0;
  float output = 0;  ///< A binary job's logit, the likeliest class, or a regression's value.
};

/// Cross-entropy, or for a regression the squared error.
struct Objective {
  data::Task task = data::Task::multiclass;
  std::vector<float> class_weights{};  ///< Empty if all are 1.
  float logit_offset = 0;              ///< Is added to a binary job's outputs.

  /// Replaces the outputs with the gradient of the batch's mean weighted loss.
  void apply(Matrix& outputs, const data::Batch& batch, std::vector<Outcome>& outcomes) const;
};

}  // namespace shardwell::train
