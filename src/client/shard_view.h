#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "store/page_buffer.h"
#include "wire/port.h"

namespace shardwell::client {

struct DeclaredVariable;

/// A tensor whose shards are all on this host, as one array in the memory of the ps ranks. Several
/// shards are joined by mapping their pages side by side. Only pages that two shards have a part of
/// need a copy.
class ShardView {
 public:
  ShardView(const wire::JobContext& context, const DeclaredVariable& variable);

  /// False if the shards cannot be viewed so.
  [[nodiscard]] bool exists() const { return values_.data() != nullptr; }
  /// REQUIRES: no shard changes while the result is in use.
  [[nodiscard]] std::span<const float> read() const;

 private:
  struct Copy {
    std::span<const std::byte> from;
    std::byte* to = nullptr;
  };

  bool join(wire::Port& port, wire::Rank owner, wire::Address address, std::span<std::byte> part);

  store::PageBuffer joined_;
  std::vector<Copy> copies_;
  std::span<const float> values_;
};

}  // namespace shardwell::client
