#include "client/staged_rows.h"

#include <algorithm>

#include "client/staged.h"
#include "wire/row_layout.h"

namespace shardwell::client {

std::pair<std::uint32_t*, float*> StagedRows::append(Link& link, std::span<const store::Key> keys) {
  const wire::RowLayout layout{keys.size(), width()};
  if (lists_.empty()) memory_ = link.regions.borrow(layout.bytes());
  std::byte* const data =
      lists_.empty() ? memory_->data : later_lists_.emplace_back(layout.bytes()).data();
  lists_.push_back(layout.view(data));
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
  const store::Rows merged = link.merger.merge(lists_, width(), wire::merge_for(kind_));
  lists_.clear();
  later_lists_.clear();
  const auto [sightings, values] = append(link, merged.keys);
  std::ranges::copy(merged.sightings, sightings);
  std::ranges::copy(merged.values, values);
}

wire::RowPush StagedRows::push(const Link& link, wire::PsIndex ps) const {
  const std::span<const store::Key> all = rows().keys;
  const store::Range share = link.keys_of(ps).within(all);
  wire::RowPush push{table_.id, kind_, memory_->address, all.size(), share.size(), {}};
  if (share.size() > 0) push.keys = {all[share.begin], all[share.end - 1]};
  const std::uint64_t interval = wire::rows_per_mark(link.context, width());
  for (std::uint64_t end = share.begin + interval; end < share.end; end += interval)
    push.marks.push_back(all[end - 1]);
  return push;
}

std::optional<std::string> StagedRows::fault() const {
  return fault_of(kernels::largest_magnitude(rows().values), table_, kind_);
}

}  // namespace shardwell::client
