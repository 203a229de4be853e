#include "train/loss.h"

#include <cmath>

namespace shardwell::train {

void cross_entropy(Matrix& logits, std::span<const float> labels, Tally& tally) {
  const auto samples = static_cast<float>(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    auto row = logits.row(static_cast<Eigen::Index>(i)).array();
    const auto label = static_cast<Eigen::Index>(labels[i]);
    Eigen::Index predicted = 0;
    row -= row.maxCoeff(&predicted);
    const float logit = row(label);
    row = row.exp();
    const float total = row.sum();
    row /= total * samples;
    row(label) -= 1 / samples;

    tally.loss += static_cast<double>(std::log(total) - logit);
    tally.correct += predicted == label ? 1 : 0;
  }
  tally.samples += static_cast<double>(labels.size());
}

}  // namespace shardwell::train
