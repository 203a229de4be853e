#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/features/feature_encoding.h"
#include "train/config.h"
#include "train/report/metric_accumulator.h"

namespace shardwell::train {

/// What the trainer keeps in a checkpoint beside the variables, as docs/checkpoints.md describes
/// it.
struct RunState {
  struct Epoch {
    Metrics metrics;
    double samples_per_second = 0;
  };

  /// The steps after `position`, of one batch each, that an emergency save may add to this state.
  struct StepRange {
    std::uint64_t first_step = 0;  ///< The job's step count at `position`.
    std::uint64_t end = 0;         ///< A position.
  };

  /// What turns a binary job's outputs into answers, as in `ModelMetadata`.
  struct Calibration {
    double logit_offset = 0;
    double threshold = 0.5;
  };

  // Which job this is.
  std::string model;  ///< As `Architecture::flags` gives it.
  std::uint64_t fingerprint = 0;
  bool is_fingerprint_sampled = false;  ///< As in version 1.
  double default_split = 0;             ///< The share of the data that was held out by default.
  std::optional<TrainingFlags> recipe;  ///< Version 1 has none.
  data::FeatureEncoding encoding;
  std::uint64_t batch = 0;
  std::optional<Calibration> calibration;  ///< Version 1 has none.

  // On standing servers.
  std::uint64_t epoch_work = 0;    ///< An epoch's length in the work queue.
  std::uint64_t folder_mark = 0;   ///< Is written into the `--out` of the job's first worker.
  std::uint64_t copied_epoch = 0;  ///< Whose weights the servers have a copy of, from 1.

  // How far it has come. No count depends on the number of workers.
  std::uint64_t steps = 0;
  std::uint64_t position = 0;     ///< Of the next sample in the endless order of samples.
  std::vector<Epoch> epochs;      ///< That are complete.
  std::uint64_t model_epoch = 0;  ///< Whose weights the model file has or is about to have, from 1.

  // The epoch at hand.
  std::uint64_t epoch_start = 0;  ///< A position.
  double seconds = 0;
  std::uint64_t untimed_samples = 0;  ///< That `seconds` leaves out.
  MetricAccumulator::Totals totals;
  std::optional<StepRange> under_way;

  [[nodiscard]] bool is_between_epochs() const { return position == epoch_start; }

  /// Advances the state to `step`, and returns the positions passed. `totals` does not include
  /// them.
  Work catch_up(std::uint64_t step);
};

[[nodiscard]] std::string to_text(const RunState& state);
/// Nothing if another program stored these bytes. Throws an input error if they cannot be read.
[[nodiscard]] std::optional<RunState> run_state_in(std::span<const std::byte> bytes);

}  // namespace shardwell::train
