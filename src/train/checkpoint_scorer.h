#pragma once

#include <optional>

#include "data/training_data.h"
#include "shardwell/worker.h"
#include "train/config.h"

namespace shardwell::train {

/// Scores checkpoints on the validation data, which it loads once.
class CheckpointScorer {
 public:
  explicit CheckpointScorer(const TrainConfig& config) : config_(config) {}

  /// `copy` is what `Job::next_checkpoint` gives.
  void score(Worker& copy);

 private:
  const TrainConfig& config_;
  std::optional<data::TrainingData> training_data_;
};

}  // namespace shardwell::train
