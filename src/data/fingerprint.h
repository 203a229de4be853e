#pragma once

#include <cstdint>

#include "data/corpus.h"

namespace shardwell::data {

/// Tells this data, read in this way, from other data: by the number of rows and by up to 64 MB of
/// them, as they were parsed. Where the files lie, and how they are packed or cut, does not matter.
/// Checkpoints store it, so it must stay the same from release to release.
[[nodiscard]] std::uint64_t fingerprint_of(const Corpus& corpus, const DataChoices& choices);

}  // namespace shardwell::data
