#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "device/blas.h"
#include "shardwell/worker.h"
#include "train/model/architecture.h"
#include "train/report/step_time_report.h"
#include "train/run_state.h"

// The history and the summary of a run, as JSON files and as log lines.

namespace shardwell::train {

// In `--out`, beside the model.
inline constexpr const char* kHistoryFile = "history.json";
inline constexpr const char* kSummaryFile = "summary.json";
inline constexpr const char* kCurvesFile = "curves.svg";
inline constexpr const char* kEventsFolder = "events";

/// What the summary says beside the run's state.
struct RunSummary {
  std::uint64_t train_rows = 0;
  std::uint64_t validation_rows = 0;
  std::vector<ShardStats> shards{};
  StepTimeReport time{};
  device::Precision precision = device::Precision::float32;
};

/// "loss 0.4312  accuracy 0.8467", without the counts.
[[nodiscard]] std::string describe(const Metrics& metrics);

/// "2 workers, 1 ps, sync, one-sided, cpu (avx512)"
[[nodiscard]] std::string describe(const Worker& worker, device::Precision precision);

/// "mlp 784-256-10 with 203530 parameters"
[[nodiscard]] std::string describe(const Architecture& architecture, std::size_t parameters);

/// Whether the file is the summary of a run that got this far.
[[nodiscard]] bool summary_is_of(const std::filesystem::path& path, const RunState& state);

/// Whether the folder is that of a finished job whose last epoch was not its best.
[[nodiscard]] bool has_trained_past_its_model(const std::filesystem::path& out);

void write_history(const std::filesystem::path& path, const RunState& state);
void write_summary(const std::filesystem::path& path, const Worker& worker, const RunState& state,
                   const RunSummary& summary);

}  // namespace shardwell::train
