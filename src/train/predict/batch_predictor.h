#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "data/features/feature_encoder.h"
#include "train/model/cpu/network.h"
#include "train/model/model_file.h"

namespace shardwell::train {

/// Scores rows in batches, and writes a line of CSV for each to standard output, in order.
class BatchPredictor {
 public:
  /// The model outlives this. A binary job's label is positive above `threshold`.
  BatchPredictor(const StoredModel& model, double threshold);

  void answer(const data::Row& row);
  /// Writes an error line in place of a row that could not be read.
  void refuse(std::string_view why);

  /// Writes all that has been asked so far. Throws a storage error if it cannot.
  void flush();

  [[nodiscard]] std::uint64_t refusals() const { return refusals_; }

 private:
  void score_batch();
  void print(Matrix::ConstRowXpr outputs);

  const StoredModel& model_;
  double threshold_;
  data::FeatureEncoder encoder_;
  Network network_;
  data::Batch batch_;
  std::vector<std::string> labels_;  // As cells.
  std::string text_;
  std::uint64_t refusals_ = 0;
};

}  // namespace shardwell::train
