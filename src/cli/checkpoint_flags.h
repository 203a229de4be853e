#pragma once

#include "cli/flags.h"
#include "shardwell/options.h"
#include "train/config.h"

namespace shardwell::cli {

[[nodiscard]] FlagGroup checkpoint_flags();

/// Sets where the job is saved, when, and what it starts from.
void read_checkpoints(const Flags& flags, Options& options, train::Config& config);

}  // namespace shardwell::cli
