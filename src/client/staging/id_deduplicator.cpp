#include "client/staging/id_deduplicator.h"

#include <algorithm>

namespace shardwell::client {

std::shared_ptr<const store::UniqueKeys> IdDeduplicator::group(wire::VariableId table,
                                                               std::span<const std::uint64_t> ids) {
  for (const wire::VariableId likely : {table, last_table_}) {
    for (const Recent& recent : recent_[likely]) {
      if (recent.groups && std::ranges::equal(ids, recent.ids)) return recent.groups;
    }
  }
  auto& own = recent_[last_table_ = table];
  std::rotate(own.begin(), own.end() - 1, own.end());
  auto& [own_ids, groups] = own.front();
  if (groups.use_count() != 1) groups = std::make_shared<store::UniqueKeys>();
  own_ids.assign(ids.begin(), ids.end());
  keys_.resize(ids.size());
  std::ranges::transform(ids, keys_.begin(), [](std::uint64_t id) { return row_key(id); });
  groups->assign(keys_);
  return groups;
}

}  // namespace shardwell::client
