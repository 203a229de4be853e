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

/// Collective: everyone's value, by rank.
template <class T>
[[nodiscard]] std::vector<T> all_gather(transport::ProcessGroup& world, const T& own) {
  wire::Bytes bytes;
  bytes.reserve(sizeof own);
  wire::BinaryWriter(bytes).write(own);
  std::vector<T> all;
  for (const wire::Bytes& theirs : world.all_gather(bytes))
    all.push_back(wire::BinaryReader(theirs).next<T>());
  return all;
}

/// Collective. If any rank has an error, all throw the first, so that it is printed once.
inline void require_of_all(transport::ProcessGroup& world, const std::string& fault) {
  for (const std::string& theirs : all_gather(world, fault)) require(theirs.empty(), theirs);
}

}  // namespace shardwell::runtime
