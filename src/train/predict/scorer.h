#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "data/features/feature_encoder.h"
#include "train/model/cpu/network.h"
#include "train/model/trained_model.h"

namespace shardwell::train {

struct Prediction {
  std::size_t label = 0;  ///< A place among the classes.
  /// The probability of the positive class or, among many, of the label; or a regression's value.
  double value = 0;
};

/// Scores rows in batches, on one thread.
class Scorer {
 public:
  static constexpr std::size_t kRowsAtOnce = 256;

  /// The model outlives this. A binary job's label is positive above `threshold`, if that is given.
  /// Throws a usage error if it is given for another job.
  Scorer(const TrainedModel& model, std::optional<double> threshold);

  /// Throws a `BadRow` for a row that the model would misread.
  void add(const data::Row& row);
  [[nodiscard]] std::size_t waiting() const { return batch_.size; }

  /// Scores the rows that wait. The result lasts until the next call.
  std::span<const Prediction> score();

 private:
  [[nodiscard]] Prediction prediction_of(Matrix::ConstRowXpr outputs) const;

  const TrainedModel& model_;
  double threshold_;
  data::FeatureEncoder encoder_;
  Network network_;
  data::Batch batch_;
  std::vector<Prediction> predictions_;
};

}  // namespace shardwell::train
