#pragma once

#include <cstdint>

#include "data/training_data.h"

// Checkpoints store a fingerprint of their data, so neither function may change its result.

namespace shardwell::data {

/// Tells this data, read in this way, from any other, by all of its rows as they were parsed. Where
/// the files lie, and how they are packed or cut, does not matter.
[[nodiscard]] std::uint64_t fingerprint_of(const TrainingData& training_data,
                                           const DataOptions& choices);

/// The fingerprint of version 1 of the trainer's state: a hash of up to 64 MB of the rows.
[[nodiscard]] std::uint64_t sampled_fingerprint_of(const TrainingData& training_data,
                                                   const DataOptions& choices);

}  // namespace shardwell::data
