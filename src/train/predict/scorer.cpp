#include "train/predict/scorer.h"

#include <cmath>

#include "data/features/classes.h"
#include "shardwell/cpu.h"
#include "shardwell/error.h"

namespace shardwell::train {

Scorer::Scorer(const TrainedModel& model, std::optional<double> threshold)
    : model_(model),
      threshold_(threshold.value_or(model.facts().threshold)),
      encoder_(model.facts().encoding),
      network_(model.facts().architecture) {
  const data::FeatureEncoding& encoding = model.facts().encoding;
  if (threshold && encoding.target.task != data::TaskKind::binary)
    throw Error(ErrorCategory::usage, "--threshold: this model does not have two classes");

  // oneDNN writes its code at the first product of each shape, which the first row must not wait
  // for.
  data::Row blank;
  blank.numbers.resize(encoding.scales.size());
  blank.ids.resize(encoding.schema.total(&data::Column::ids));
  blank.bag_sizes.resize(encoding.schema.total(&data::Column::bags));
  encoder_.append(blank, batch_);
  score();
}

void Scorer::add(const data::Row& row) {
  const auto& [schema, scales, indices, target] = model_.facts().encoding;
  if (schema.format == data::FileFormat::libsvm && !schema.columns.empty() &&
      !target.classes.empty() && !data::find_class(target, row.label)) {
    throw data::BadRow{
        row.line, "column 1",
        "the model was trained on label:weight, so each line must start with a label"};
  }
  encoder_.append(row, batch_);
}

std::span<const Prediction> Scorer::score() {
  predictions_.clear();
  if (batch_.size == 0) return predictions_;
  const FlushDenormals flush;
  const Architecture& architecture = model_.facts().architecture;
  if (architecture.has_wide_table())
    model_.lookup(kWideTable, batch_.ids, network_.wide_rows(batch_));
  if (architecture.has_embeddings())
    model_.lookup(kEmbeddingTable, batch_.ids, network_.embeddings(batch_));
  const Matrix& outputs = network_.forward(model_.layers(), batch_);
  for (Eigen::Index i = 0; i < outputs.rows(); ++i)
    predictions_.push_back(prediction_of(outputs.row(i)));
  batch_.clear();
  return predictions_;
}

Prediction Scorer::prediction_of(Matrix::ConstRowXpr outputs) const {
  const ModelMetadata& facts = model_.facts();
  const data::LabelEncoding& target = facts.encoding.target;
  const auto first = static_cast<double>(outputs(0));
  if (target.task == data::TaskKind::regression) return {0, first * target.deviation + target.mean};
  if (target.task == data::TaskKind::binary) {
    const double probability = 1 / (1 + std::exp(-(first + facts.logit_offset)));
    return {probability > threshold_ ? 1U : 0U, probability};
  }
  Eigen::Index likeliest = 0;
  const float top = outputs.maxCoeff(&likeliest);
  return {static_cast<std::size_t>(likeliest), 1 / (outputs.array() - top).exp().sum()};
}

}  // namespace shardwell::train
