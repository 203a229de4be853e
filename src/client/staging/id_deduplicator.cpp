#include "client/staging/id_deduplicator.h"

#include <algorithm>

namespace shardwell::client {

std::shared_ptr<const store::UniqueKeys> IdDeduplicator::group(std::span<const std::uint64_t> ids) {
  for (const Recent& recent : recent_) {
    if (recent.groups && std::equal(ids.begin(), ids.end(), recent.ids.begin(), recent.ids.end())) {
      return recent.groups;
    }
  }
  std::rotate(recent_.begin(), recent_.end() - 1, recent_.end());
  auto& [own_ids, groups] = recent_.front();
  if (groups.use_count() != 1) groups = std::make_shared<store::UniqueKeys>();
  own_ids.assign(ids.begin(), ids.end());
  keys_.resize(ids.size());
  std::ranges::transform(ids, keys_.begin(), [](std::uint64_t id) { return row_key(id); });
  groups->assign(keys_);
  return groups;
}

}  // namespace shardwell::client
