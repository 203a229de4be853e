#pragma once

#include <cstdint>
#include <deque>
#include <variant>

#include "store/dense_shard.h"
#include "store/spec.h"
#include "store/table_shard.h"
#include "wire/messages.h"

namespace shardwell::server {

/// What a ps keeps of one variable. Its shard may be empty.
struct Variable {
  store::Tuning tuning;
  std::variant<store::DenseShard, store::TableShard> shard;
  wire::Address address{};    ///< Of a dense shard.
  std::uint64_t updates = 0;  ///< By the optimizer.

  [[nodiscard]] store::DenseShard& dense() { return std::get<store::DenseShard>(shard); }
  [[nodiscard]] store::TableShard& table() { return std::get<store::TableShard>(shard); }
};

/// By id. Variables never move.
using Variables = std::deque<Variable>;

}  // namespace shardwell::server
