#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "train/report/console.h"
#include "train/report/report.h"

namespace shardwell::train {

/// Writes the reports in `--out`. If one cannot be written it warns, and training goes on.
class ReportWriter {
 public:
  ReportWriter(std::filesystem::path out, Console& console)
      : out_(std::move(out)), console_(console) {}

  /// Removes what killed runs have left of the reports and of the model.
  void clear_drafts() const;
  /// The history, its curves and its events.
  void write_history(const RunState& state);
  void write_summary(const Worker& worker, const RunState& state, const RunSummary& summary);

  /// The reports whose last write has failed.
  [[nodiscard]] const std::set<std::string>& unwritten() const { return unwritten_; }

 private:
  void attempt(const char* name, const std::function<void(const std::filesystem::path&)>& write);

  std::filesystem::path out_;
  Console& console_;
  std::set<std::string> unwritten_;
};

}  // namespace shardwell::train
