#pragma once

#include <string>
#include <vector>

#include "shardwell/error.h"
#include "transport/process_group.h"

// Helpers for the collective stages of start-up.

namespace shardwell::runtime {

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(ErrorCategory::usage, otherwise);
}

/// Collective. If any rank has an error, all throw the first, so that it is printed once.
inline void require_of_all(transport::ProcessGroup& world, const std::string& fault) {
  for (const std::string& theirs : all_gather(world, fault)) require(theirs.empty(), theirs);
}

}  // namespace shardwell::runtime
