#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "train/progress.h"
#include "train/report.h"

namespace shardwell::train {

/// Writes the reports in `--out`. If one cannot be written it warns, and training goes on.
class ReportWriter {
 public:
  ReportWriter(std::filesystem::path out, Progress& progress)
      : out_(std::move(out)), progress_(progress) {}

  /// Removes what killed runs have left of the reports and of the model.
  void clear_drafts() const;
  /// The history, its curves and its events.
  void write_history(const RunState& state);
  void write_summary(const Worker& worker, const RunState& state, const Summary& summary);

  /// The reports whose last write has failed.
  [[nodiscard]] const std::set<std::string>& unwritten() const { return unwritten_; }

 private:
  void attempt(const char* name, const std::function<void(const std::filesystem::path&)>& write);

  std::filesystem::path out_;
  Progress& progress_;
  std::set<std::string> unwritten_;
};

}  // namespace shardwell::train
