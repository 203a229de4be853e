#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "shardwell/tensor.h"
#include "store/page_buffer.h"
#include "store/tensor/blocks.h"
#include "wire/port.h"

namespace shardwell::client {

/// What a worker knows of a variable that it has declared. For a table, the shape and size are a
/// row's, and the members after `has_optimizer` are empty.
struct DeclaredVariable {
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
  /// Unused push buffers. There are at most two, since one step is filled while the previous one is
  /// applied.
  std::vector<wire::Region> spare;
  store::PageBuffer copy;     ///< Backs a view when the shard itself cannot be lent.
  store::PageBuffer carried;  ///< The error feedback of top-k compression.

  /// The floats in a GPU buffer: `size`, padded so that a collective has equal shares.
  std::uint64_t room = 0;
  device::Memory replica;         ///< The worker's own copy on its GPU, if it has needed one.
  std::uint64_t replica_era = 0;  ///< The replica is current while this equals the GPU state's era.
};

/// The variables that a worker has declared. Their addresses are stable.
using DeclaredVariables = std::map<wire::VariableId, DeclaredVariable>;

}  // namespace shardwell::client
