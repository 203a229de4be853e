#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "train/predict/scorer.h"

namespace shardwell::train {

/// Scores rows in batches, and writes a line of CSV for each to standard output, in order.
class BatchPredictor {
 public:
  /// The arguments are those of `Scorer`.
  BatchPredictor(const TrainedModel& model, std::optional<double> threshold);

  void answer(const data::Row& row);
  /// Writes an error line in place of a row that could not be read.
  void refuse(std::string_view why);

  /// Writes all that has been asked so far. Throws a storage error if it cannot.
  void flush();

  [[nodiscard]] std::uint64_t refusals() const { return refusals_; }

 private:
  void score_batch();
  void print(const Prediction& prediction);

  const data::LabelEncoding& target_;
  Scorer scorer_;
  std::vector<std::string> labels_;  // As cells.
  std::string text_;
  std::uint64_t refusals_ = 0;
};

}  // namespace shardwell::train
