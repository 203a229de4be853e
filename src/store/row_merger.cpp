#include "store/row_merger.h"

#include <algorithm>
#include <limits>

namespace shardwell::store {

void merge_groups(const KeyGroups& groups, std::span<const kernels::Source> sources,
                  std::size_t width, Merge merge, float* out) {
  if (merge == Merge::sum) return kernels::sum_rows(sources, groups.starts(), width, out);
  for (const std::uint32_t end : groups.starts().subspan(1)) {
    out = std::copy_n(sources[end - 1].data, width, out);
  }
}

Rows RowMerger::merge(std::span<const Rows> lists, std::size_t width, Merge merge) {
  if (lists.size() == 1 && lists.front().weight == 1) return lists.front();
  keys_.clear();
  for (const Rows& list : lists) keys_.insert(keys_.end(), list.keys.begin(), list.keys.end());
  entries_.resize(keys_.size());
  for (Entry* entry = entries_.data(); const Rows& list : lists) {
    for (std::size_t i = 0; i < list.keys.size(); ++i) {
      *entry++ = {{&list.values[i * width], list.weight}, list.sightings[i]};
    }
  }
  groups_.assign(keys_);

  const std::size_t count = groups_.keys().size();
  sources_.resize(entries_.size());
  sightings_.resize(count);
  std::uint64_t total = 0;
  for (std::size_t i = 0, group = 0; i < sources_.size(); ++i) {
    const Entry& entry = entries_[groups_.places()[i]];
    sources_[i] = entry.source;
    total += entry.sightings;
    sightings_[group] = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(total, std::numeric_limits<std::uint32_t>::max()));
    const bool ends = i + 1 == groups_.starts()[group + 1];
    group += ends ? 1 : 0;
    total *= ends ? 0 : 1;
  }
  values_.grow(count * width * sizeof(float));
  merge_groups(groups_, sources_, width, merge, values_.as<float>().data());
  return {groups_.keys(), sightings_, values_.as<float>().first(count * width)};
}

}  // namespace shardwell::store
