#pragma once

#include <span>

#include "train/matrix.h"

namespace shardwell::train {

/// Sums over samples, so that workers add theirs up and never average averages.
struct Tally {
  double samples = 0;
  double loss = 0;
  double correct = 0;
};

/// Adds the batch's softmax cross-entropy to the tally, and replaces the logits with the gradient
/// of its mean.
void cross_entropy(Matrix& logits, std::span<const float> labels, Tally& tally);

}  // namespace shardwell::train
