#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/encoding.h"
#include "train/tally.h"

namespace shardwell::train {

/// What the trainer keeps in a checkpoint beside the variables, as docs/checkpoints.md describes
/// it.
struct RunState {
  struct Epoch {
    Metrics metrics;
    double samples_per_second = 0;
  };

  // Which job this is.
  std::string model;  ///< As `Architecture::flags` gives it.
  std::uint64_t fingerprint = 0;
  data::Encoding encoding;
  std::uint64_t batch = 0;
  std::uint64_t epoch_work = 0;  ///< On standing servers: an epoch's length in the work queue.

  // How far it has come. No count depends on the number of workers.
  std::uint64_t steps = 0;
  std::uint64_t position = 0;     ///< Of the next sample in the endless order of samples.
  std::vector<Epoch> epochs;      ///< That are complete.
  std::uint64_t model_epoch = 0;  ///< Whose weights the model file has or is about to have, from 1.

  // The epoch at hand.
  std::uint64_t epoch_start = 0;  ///< A position.
  double seconds = 0;
  Tally::Totals totals;

  [[nodiscard]] bool is_between_epochs() const { return position == epoch_start; }
};

[[nodiscard]] std::string to_text(const RunState& state);
/// Nothing if another program stored these bytes. Throws an input error if they cannot be read.
[[nodiscard]] std::optional<RunState> run_state_in(std::span<const std::byte> bytes);

}  // namespace shardwell::train
