#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <thread>

#include "serving/metrics.h"
#include "shardwell/reader.h"

namespace shardwell::serving {

/// Makes each new save of a job the current model, on a thread of its own.
///
/// A save is loaded and verified before any request gets it. One that cannot be is reported, and
/// the model before it stays.
class JobFollower {
 public:
  /// Loads the save that there is, or throws. `current` and `metrics` outlive it.
  JobFollower(std::filesystem::path folder, std::optional<double> threshold, CurrentModel& current,
              ServerMetrics& metrics);

 private:
  void take_up_newest();
  void run(const std::stop_token& stop);

  std::filesystem::path folder_;
  std::optional<double> threshold_;
  CurrentModel& current_;
  ServerMetrics& metrics_;
  std::optional<CheckpointReader> newest_;
  std::shared_ptr<const ServedModel> retired_;
  std::jthread thread_;
};

}  // namespace shardwell::serving
