#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/training_data.h"
#include "shardwell/worker.h"
#include "train/config.h"

namespace shardwell::train {

/// The training options, with every default resolved from the data and the mode.
struct TrainingPlan {
  /// Throws a usage error for choices that do not fit the data. `earlier_batch` is 0 in a new job.
  TrainingPlan(const TrainConfig& config, const data::TrainingData& training_data,
               const Worker& worker, std::uint64_t earlier_batch, const data::Logger& logger);

  int commits;  ///< Concurrent commits: 1 in sync mode.
  std::uint64_t batch;
  std::uint64_t epoch_samples;
  std::uint64_t steps_per_epoch;
  std::optional<std::string> monitor;     ///< Ranks the epochs. Unset: the last model is kept.
  std::optional<std::uint64_t> patience;  ///< Unset: all epochs are trained.
  std::uint64_t epochs;                   ///< At most.
  std::uint64_t validation_rows = 0;      ///< That each epoch scores.
  double dropout;
  TensorOptions tensors;
  TableOptions wide_table;
  TableOptions embeddings;
  std::vector<float> class_weights;
  double first_logit = 0;  ///< Where a binary job's output starts.
};

}  // namespace shardwell::train
