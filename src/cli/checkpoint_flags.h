#pragma once

#include "cli/flags.h"
#include "shardwell/options.h"
#include "train/config.h"

// The flags of `train` for checkpoints.

namespace shardwell::cli {

[[nodiscard]] FlagGroup checkpoint_flags();

/// Sets where the job is saved, when, and what it starts from. `config.out` has been set.
void read_checkpoints(const Flags& flags, bool is_elastic, Options& options,
                      train::TrainConfig& config);

}  // namespace shardwell::cli
