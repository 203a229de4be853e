#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "server/update/dense_aggregator.h"
#include "server/variables.h"

namespace shardwell::server {

/// One step's pushes to the shards on a GPU. Everything that it points to lives until `done` is
/// called.
struct NcclAggregation {
  std::span<const wire::WorkerIndex> workers;
  std::span<const DenseInput> inputs;  ///< By ascending variable; the same on every ps.
  /// If not empty, this receives the norm of each input, and no shard is updated.
  std::span<wire::BlockNorms> norms;
  std::function<void()> done;
};

}  // namespace shardwell::server
