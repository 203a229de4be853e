#pragma once

#include <memory>
#include <optional>
#include <string>

#include "data/training_data.h"
#include "shardwell/worker.h"
#include "train/config.h"
#include "train/model/model_file.h"
#include "train/run_state.h"

namespace shardwell::train {

/// The starting point of a run: nothing, its own checkpoint, or another job's checkpoint or model.
/// It refuses a starting point that does not fit the job, before any file is changed.
class WarmStart {
 public:
  WarmStart(Worker& worker, const TrainConfig& config);

  /// Collective: loads the data, and reads it as the earlier run did.
  [[nodiscard]] data::TrainingData load_training_data(const data::Logger& logger) const;

  /// Returns the resumed state, or a new one, whose batch is 0.
  [[nodiscard]] RunState first_state(const data::TrainingData& training_data) const;

  /// For an elastic job that another worker has started: returns its state, if it is the same job.
  [[nodiscard]] RunState current_state(const data::TrainingData& training_data);

  [[noreturn]] void refuse(const std::string& why, std::string_view other_cure = {}) const;

  /// The model file that the variables start from, if there is one.
  [[nodiscard]] const StoredModel* model() const { return model_.get(); }

 private:
  [[nodiscard]] bool resumes() const { return earlier_ && !worker_.resumed().is_inherited; }
  [[nodiscard]] std::optional<double> default_split() const;
  void check_data(const data::TrainingData& training_data, std::uint64_t fingerprint) const;
  void check_loss_flags() const;
  void check_recipe() const;

  Worker& worker_;
  const TrainConfig& config_;
  std::optional<RunState> earlier_;
  std::unique_ptr<StoredModel> model_;
};

}  // namespace shardwell::train
