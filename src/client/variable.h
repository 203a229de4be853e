#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/shard_view.h"
#include "shardwell/tensor.h"
#include "store/page_buffer.h"
#include "store/tensor/blocks.h"
#include "wire/archive.h"
#include "wire/port.h"

namespace shardwell::client {

class StagedTensor;

/// What a worker knows of a variable that it has declared. For a table, the shape and size are a
/// row's, and the members after `has_optimizer` are empty.
struct DeclaredVariable {
  /// A shard that is not empty.
  struct Shard {
    wire::PsIndex ps = 0;
    store::ShardLayout layout;
    wire::Address address;
    wire::Region replica{};  ///< Where the ps sends previews, once the worker has asked for them.
    /// A confirmed preview, here or at a worker of the same host. It has the shard's weights while
    /// `confirmed_in` is the worker's generation.
    const float* confirmed = nullptr;
    std::uint64_t confirmed_in = 0;
    /// Set if that preview is in `replica`. The ps can then tell later whether it is still current.
    std::optional<std::uint64_t> revision{};
  };

  /// Throws a protocol error if that ps holds nothing of the tensor.
  [[nodiscard]] Shard& shard_on(wire::PsIndex ps) {
    const auto shard = std::ranges::lower_bound(shards, ps, {}, &Shard::ps);
    if (shard == shards.end() || shard->ps != ps) wire::malformed();
    return *shard;
  }

  wire::VariableId id = 0;
  std::string name;
  Shape shape;
  std::uint64_t size = 0;
  bool has_optimizer = false;
  std::vector<Shard> shards;
  /// Unused push buffers. There are at most two, since one step is filled while the previous one is
  /// applied.
  std::vector<std::shared_ptr<const wire::Region>> spare;
  std::vector<StagedTensor*> staged;  ///< Those that exist, for the ps ranks' fetches to find.
  int pushes_per_step = 1;            ///< In the last step. The same number makes a gradient final.
  bool was_pulled = false;            ///< Since the last commit that pushed to it.
  store::PageBuffer mean;             ///< Backs the mean gradient that a step has read.
  std::optional<ShardView> shard_view;  ///< Is made for the first view.
  store::PageBuffer copy;               ///< Backs a view when the shards themselves cannot be lent.
  store::PageBuffer carried;            ///< The error feedback of top-k compression.

  /// The floats in a GPU buffer: `size`, padded so that a collective has equal shares.
  std::uint64_t room = 0;
  device::Memory replica;         ///< The worker's own copy on its GPU, if it has needed one.
  const float* bound = nullptr;   ///< The replica, if that is the program's memory.
  device::Memory early_sum;       ///< This rank's share of a reduce-scatter before the commit.
  std::uint64_t replica_era = 0;  ///< The replica is current while this equals the GPU state's era.
};

/// The variables that a worker has declared. Their addresses are stable.
using DeclaredVariables = std::map<wire::VariableId, DeclaredVariable>;

}  // namespace shardwell::client
