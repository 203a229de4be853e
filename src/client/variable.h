#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "shardwell/tensor.h"
#include "store/blocks.h"
#include "store/pages.h"
#include "wire/port.h"

namespace shardwell::client {

/// What a worker knows of a variable that it has declared. For a table, the shape and size are a
/// row's, and the members after `has_optimizer` are empty.
struct Variable {
  /// A shard that is not empty.
  struct Shard {
    wire::PsIndex ps = 0;
    store::ShardLayout layout;
    wire::Address address;
  };

  wire::VariableId id = 0;
  std::string name;
  Shape shape;
  std::uint64_t size = 0;
  bool has_optimizer = false;
  std::vector<Shard> shards;
  /// Room for a push that no step is using. There are two at most: a step is filled while the one
  /// before it is applied.
  std::vector<wire::Region> spare;
  store::Pages copy;     ///< What a view lends when it cannot lend the shard.
  store::Pages carried;  ///< What top-k has not sent yet.

  /// The floats in a buffer on the GPU. A collective needs equal shares, and so more than `size`.
  std::uint64_t room = 0;
  device::Memory replica;         ///< The worker's own copy on its GPU, if it has needed one.
  std::uint64_t replica_era = 0;  ///< For `GpuLink`.
};

/// The variables that a worker has declared. They never move.
using Variables = std::map<wire::VariableId, Variable>;

}  // namespace shardwell::client
