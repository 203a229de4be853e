#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "train/run_state.h"

// Scalars for TensorBoard. It follows a file as that grows, so these write in place. Both throw a
// storage error.

namespace shardwell::train {

/// Has the folder's event file end with these epochs. What it has of earlier ones stays.
void write_epoch_events(const std::filesystem::path& folder,
                        std::span<const RunState::Epoch> epochs);

/// Adds metrics at this step to an event file of this process's own.
void append_events(const std::filesystem::path& folder, std::uint64_t step, const Metrics& metrics);

}  // namespace shardwell::train
