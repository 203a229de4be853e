#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "server/sweeper.h"
#include "server/variables.h"

namespace shardwell::server {

/// One visit to the shards on a GPU that a step has pushed to. All that it points to lasts until
/// `done` is called.
struct GpuSweep {
  std::span<const wire::WorkerIndex> workers;
  std::span<const Input> inputs;  ///< By ascending variable; the same on every ps.
  /// If set, gets the norms of the inputs in the same places, and nothing is changed.
  std::span<wire::BlockNorms> norms;
  std::function<void()> done;
};

}  // namespace shardwell::server
