#include "store/row_merger.h"

#include <algorithm>
#include <array>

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
  if (lists.size() == 2 && merge == Merge::sum) return sum_two(lists[0], lists[1], width);
  keys_.clear();
  for (const Rows& list : lists) keys_.insert(keys_.end(), list.keys.begin(), list.keys.end());
  entries_.resize(keys_.size());
  for (Entry* entry = entries_.data(); const Rows& list : lists) {
    for (std::size_t i = 0; i < list.keys.size(); ++i) {
      *entry++ = {{&list.values[i * width], list.weight}, list.notes[i]};
    }
  }
  groups_.assign(keys_);

  const std::size_t count = groups_.keys().size();
  sources_.resize(entries_.size());
  notes_.assign(count, {});
  for (std::size_t i = 0, group = 0; i < sources_.size(); ++i) {
    const Entry& entry = entries_[groups_.places()[i]];
    sources_[i] = entry.source;
    notes_[group] = notes_[group].joined(entry.note);
    group += static_cast<std::size_t>(i + 1 == groups_.starts()[group + 1]);
  }
  values_.grow(count * width * sizeof(float));
  merge_groups(groups_, sources_, width, merge, values_.as<float>().data());
  return {groups_.keys(), notes_, values_.as<float>().first(count * width)};
}

// Two lists need no sort. Which comes next cannot be predicted, so the loop has no branch on it.
Rows RowMerger::sum_two(const Rows& a, const Rows& b, std::size_t width) {
  const std::size_t total = a.keys.size() + b.keys.size();
  keys_.resize(total);
  notes_.resize(total);
  starts_.resize(total + 1);
  sources_.resize(total + 1);
  std::size_t count = 0;
  std::uint32_t place = 0;
  for (std::size_t i = 0, j = 0; i + j < total; ++count) {
    const bool has_a = i < a.keys.size();
    const bool has_b = j < b.keys.size();
    const Key key_a = has_a ? a.keys[i] : KeyRange{}.last;
    const Key key_b = has_b ? b.keys[j] : KeyRange{}.last;
    const auto takes_a = static_cast<std::uint32_t>(has_a && key_a <= key_b);
    const auto takes_b = static_cast<std::uint32_t>(has_b && key_b <= key_a);
    keys_[count] = std::min(key_a, key_b);
    const std::array both{has_a ? a.notes[i] : RowNote{}, has_b ? b.notes[j] : RowNote{},
                          RowNote{}};
    notes_[count] = both[2 - 2 * takes_a].joined(both[2 - takes_b]);
    starts_[count] = place;
    sources_[place] = {a.values.data() + i * width, a.weight};
    sources_[place + takes_a] = {b.values.data() + j * width, b.weight};
    place += takes_a + takes_b;
    i += takes_a;
    j += takes_b;
  }
  starts_[count] = place;
  values_.grow(count * width * sizeof(float));
  kernels::sum_rows({sources_.data(), total}, {starts_.data(), count + 1}, width,
                    values_.as<float>().data());
  return {{keys_.data(), count}, {notes_.data(), count}, values_.as<float>().first(count * width)};
}

}  // namespace shardwell::store
