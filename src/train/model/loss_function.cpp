#include "train/model/loss_function.h"

namespace shardwell::train {

kernels::Scoring LossFunction::prepare(const data::Batch& batch,
                                       std::span<Outcome> outcomes) const {
  for (std::size_t i = 0; i < batch.size; ++i) {
    Outcome& outcome = outcomes[i];
    outcome.label = batch.labels[i];
    outcome.weight = batch.weights.empty() ? 1 : batch.weights[i];
    if (!class_weights.empty())
      outcome.weight *= class_weights[static_cast<std::size_t>(outcome.label)];
  }
  const kernels::Loss loss = task == data::TaskKind::multiclass ? kernels::Loss::softmax
                             : task == data::TaskKind::binary   ? kernels::Loss::logistic
                                                                : kernels::Loss::squared;
  return {.loss = loss,
          .logit_offset = logit_offset,
          .outcomes = outcomes.data(),
          .samples = batch.size};
}

void LossFunction::apply(Matrix& outputs, const data::Batch& batch,
                         std::vector<Outcome>& outcomes) const {
  outcomes.resize(batch.size);
  kernels::Scoring scoring = prepare(batch, outcomes);
  scoring.outputs = outputs.data();
  scoring.width = static_cast<std::size_t>(outputs.cols());
  for (std::size_t sample = 0; sample < batch.size; ++sample) scoring.score(sample);
}

}  // namespace shardwell::train
