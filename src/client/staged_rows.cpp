#include "client/staged_rows.h"

#include <algorithm>

#include "client/staged.h"
#include "wire/row_layout.h"

namespace shardwell::client {

std::pair<std::uint32_t*, float*> StagedRows::append(Link& link, std::span<const store::Key> keys) {
  const wire::RowLayout layout{keys.size(), width()};
  RegionPool::Loan memory = link.regions.borrow(layout.bytes());
  std::byte* const data = memory->data;
  lists_.push_back({std::move(memory), layout.view(data)});
  std::ranges::copy(keys, reinterpret_cast<store::Key*>(data + layout.keys_offset()));
  return {reinterpret_cast<std::uint32_t*>(data + layout.sightings_offset()),
          reinterpret_cast<float*>(data)};
}

void StagedRows::add(Link& link, const store::KeyGroups& groups, std::span<const float> values) {
  const auto [sightings, out] = append(link, groups.keys());
  std::ranges::transform(groups.starts().subspan(1), groups.starts(), sightings, std::minus());
  link.sources.resize(groups.places().size());
  std::ranges::transform(groups.places(), link.sources.begin(), [&](std::uint32_t place) {
    return kernels::Source{&values[place * width()]};
  });
  store::merge_groups(groups, link.sources, width(), wire::merge_for(kind_), out);
}

void StagedRows::seal(Link& link) {
  if (lists_.size() == 1) return;
  std::vector<store::Rows> lists;
  for (const List& list : lists_) lists.push_back(list.rows);
  const store::Rows merged = link.merger.merge(lists, width(), wire::merge_for(kind_));
  lists_.clear();
  const auto [sightings, values] = append(link, merged.keys);
  std::ranges::copy(merged.sightings, sightings);
  std::ranges::copy(merged.values, values);
}

wire::RowPush StagedRows::push(store::KeyRange keys) const {
  const std::span<const store::Key> all = rows().keys;
  const store::Range share = keys.within(all);
  if (share.size() > 0) keys = {all[share.begin], all[share.end - 1]};
  return {table_.id, kind_, lists_.front().memory->address, all.size(), share.size(), keys};
}

std::optional<std::string> StagedRows::fault() const {
  return fault_of(kernels::largest_magnitude(rows().values), table_, kind_);
}

}  // namespace shardwell::client
