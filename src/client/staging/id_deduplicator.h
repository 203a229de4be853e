#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "store/table/keys.h"

namespace shardwell::client {

/// Deduplicates and sorts the ids of a call. It caches the last few results, because a push usually
/// has the ids of a recent pull, and tables often share their ids.
class IdDeduplicator {
 public:
  [[nodiscard]] std::shared_ptr<const store::UniqueKeys> group(std::span<const std::uint64_t> ids);

 private:
  struct Recent {
    std::vector<std::uint64_t> ids;
    std::shared_ptr<store::UniqueKeys> groups;
  };

  std::array<Recent, 3> recent_;  // The latest first.
  std::vector<store::Key> keys_;
};

}  // namespace shardwell::client
