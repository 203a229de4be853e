#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "store/table/keys.h"
#include "wire/messages.h"

namespace shardwell::client {

/// Deduplicates and sorts the ids of a call. It caches each table's last few results, because a
/// push usually has the ids of a recent pull, and tables often share their ids.
class IdDeduplicator {
 public:
  [[nodiscard]] std::shared_ptr<const store::UniqueKeys> group(wire::VariableId table,
                                                               std::span<const std::uint64_t> ids);

 private:
  struct Recent {
    std::vector<std::uint64_t> ids;
    std::shared_ptr<store::UniqueKeys> groups;
  };

  std::map<wire::VariableId, std::array<Recent, 3>> recent_;  // The latest first.
  wire::VariableId last_table_ = 0;                           // Whose ids were last sorted.
  std::vector<store::Key> keys_;
};

}  // namespace shardwell::client
