#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <variant>

#include "store/spec.h"
#include "store/table/table_shard.h"
#include "store/tensor/dense_shard.h"
#include "store/tensor/gpu_shard.h"
#include "wire/messages.h"

namespace shardwell::server {

/// What a ps keeps of one variable. Its shard may be empty.
struct ServedVariable {
  store::OptimizerConfig config;
  std::variant<store::DenseShard, store::GpuShard, store::TableShard> shard;
  wire::Address address{};  ///< Of a dense shard.
  std::string name{};
  std::vector<std::int64_t> shape{};
  std::uint64_t updates = 0;  ///< How often the optimizer has been applied.

  std::uint64_t revision = 0;  ///< Rises whenever its weights or optimizer state begin to change.
  /// Memory for the sum of a step's pushes to a dense shard, while no step uses it.
  std::vector<store::PageBuffer> spare_sums{};

  [[nodiscard]] store::DenseShard& dense() { return std::get<store::DenseShard>(shard); }
  [[nodiscard]] store::GpuShard& on_gpu() { return std::get<store::GpuShard>(shard); }
  /// Of a tensor's shard, wherever it is.
  [[nodiscard]] const store::ShardLayout& layout() {
    return std::holds_alternative<store::GpuShard>(shard) ? on_gpu().layout() : dense().layout();
  }
  [[nodiscard]] store::TableShard& table() { return std::get<store::TableShard>(shard); }
};

/// Indexed by id. Their addresses are stable.
using ServedVariables = std::deque<ServedVariable>;

}  // namespace shardwell::server
