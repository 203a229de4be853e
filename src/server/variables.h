#pragma once

#include <cstdint>
#include <deque>

#include "store/dense_shard.h"
#include "store/spec.h"

namespace shardwell::server {

/// What a ps keeps of one variable. Its shard may be empty.
struct Variable {
  store::Tuning tuning;
  store::DenseShard shard;
  std::uint64_t updates = 0;  ///< By the optimizer.
};

/// By id. Variables never move.
using Variables = std::deque<Variable>;

}  // namespace shardwell::server
