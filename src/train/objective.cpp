#include "train/objective.h"

#include <algorithm>
#include <cmath>

namespace shardwell::train {
namespace {

// Each of these leaves the gradient of the sample's own loss in place of its outputs.

void softmax_loss(Matrix::RowXpr logits, Outcome& outcome) {
  auto row = logits.array();
  const auto label = static_cast<Eigen::Index>(outcome.label);
  Eigen::Index likeliest = 0;
  row -= row.maxCoeff(&likeliest);
  const float logit = row(label);
  row = row.exp();
  const float total = row.sum();
  row /= total;
  row(label) -= 1;
  outcome.loss = std::log(total) - logit;
  outcome.output = static_cast<float>(likeliest);
}

void logistic_loss(float& logit, Outcome& outcome) {
  const float odds = std::exp(-std::abs(logit));  // Of the less likely class; never overflows.
  outcome.loss = std::max(logit, 0.0F) - logit * outcome.label + std::log1p(odds);
  outcome.output = logit;
  logit = (logit > 0 ? 1 : odds) / (1 + odds) - outcome.label;
}

void squared_loss(float& value, Outcome& outcome) {
  const float error = value - outcome.label;
  outcome.loss = error * error;
  outcome.output = value;
  value = 2 * error;
}

}  // namespace

void Objective::apply(Matrix& outputs, const data::Batch& batch,
                      std::vector<Outcome>& outcomes) const {
  outcomes.resize(batch.size);
  for (std::size_t i = 0; i < batch.size; ++i) {
    Outcome& outcome = outcomes[i];
    outcome.label = batch.labels[i];
    outcome.weight = batch.weights.empty() ? 1 : batch.weights[i];
    if (!class_weights.empty())
      outcome.weight *= class_weights[static_cast<std::size_t>(outcome.label)];

    auto row = outputs.row(static_cast<Eigen::Index>(i));
    if (task == data::Task::multiclass) softmax_loss(row, outcome);
    if (task == data::Task::binary) logistic_loss(row(0) += logit_offset, outcome);
    if (task == data::Task::regression) squared_loss(row(0), outcome);
    row *= outcome.weight / static_cast<float>(batch.size);
  }
}

}  // namespace shardwell::train
