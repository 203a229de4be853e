#pragma once

#include "cli/flags.h"
#include "train/config.h"

// The flags of `train` for optimizers and schedules.

namespace shardwell::cli {

inline constexpr std::uint64_t kMaxEpochs = 1'000'000;
inline constexpr std::uint64_t kMaxSteps = 1'000'000'000;

[[nodiscard]] FlagGroup optimizer_flags();

/// Sets the optimizers and their schedule. The config's model is already set.
void read_optimizers(const Flags& flags, train::TrainConfig& config);

}  // namespace shardwell::cli
