#include "store/table/row_merger.h"

namespace shardwell::store {
namespace {

bool is_merged(std::span<const SparseRows> lists) {
  return lists.size() == 1 && lists.front().weight == 1;
}

/// `notes` and `values` start as zeros.
void combine(std::span<const SparseRows> lists, std::span<const std::uint32_t> groups,
             std::size_t width, Merge merge, std::span<RowMetadata> notes, float* values) {
  for (const SparseRows& list : lists) {
    const std::span<const std::uint32_t> own = groups.first(list.keys.size());
    groups = groups.subspan(own.size());
    for (std::size_t i = 0; i < own.size(); ++i)
      notes[own[i]] = notes[own[i]].joined(list.notes[i]);
    merge_rows({list.values.data(), list.weight}, own, width, merge, values);
  }
}

}  // namespace

void merge_rows(kernels::Source rows, std::span<const std::uint32_t> groups, std::size_t width,
                Merge merge, float* out) {
  if (merge == Merge::sum) return kernels::add_rows(rows, groups, width, out);
  for (std::size_t i = 0; i < groups.size(); ++i)
    std::copy_n(rows.data + i * width, width, out + groups[i] * width);
}

SparseRows RowMerger::merge(std::span<const SparseRows> lists, std::size_t width, Merge merge) {
  if (is_merged(lists)) return lists.front();
  const auto [keys, groups] = group(lists);
  notes_.assign(keys.size(), {});
  values_.grow(keys.size() * width * sizeof(float));
  const std::span<float> values = values_.as<float>().first(keys.size() * width);
  if (merge == Merge::sum) std::ranges::fill(values, 0.0F);
  combine(lists, groups, width, merge, notes_, values.data());
  return {keys, notes_, values};
}

OwnedRows RowMerger::merge_to_keep(std::span<const SparseRows> lists, std::size_t width,
                                   Merge merge) {
  if (is_merged(lists)) return OwnedRows::copy_of(lists.front());
  const auto [keys, groups] = group(lists);
  OwnedRows rows{{keys.begin(), keys.end()},
                 std::vector<RowMetadata>(keys.size()),
                 std::vector<float>(keys.size() * width)};
  combine(lists, groups, width, merge, rows.notes, rows.values.data());
  return rows;
}

RowMerger::Grouping RowMerger::group(std::span<const SparseRows> lists) {
  return lists.size() == 2 ? group_two(lists[0].keys, lists[1].keys) : group_many(lists);
}

// Two lists need no sort. Which comes next cannot be predicted, so the loop has no branch on it.
RowMerger::Grouping RowMerger::group_two(std::span<const Key> a, std::span<const Key> b) {
  keys_.resize(a.size() + b.size());
  groups_.resize(keys_.size());
  std::uint32_t count = 0;
  std::size_t i = 0;
  std::size_t j = 0;
  for (; i < a.size() && j < b.size(); ++count) {
    const Key key = keys_[count] = std::min(a[i], b[j]);
    groups_[i] = groups_[a.size() + j] = count;
    i += static_cast<std::size_t>(a[i] == key);
    j += static_cast<std::size_t>(b[j] == key);
  }
  for (; i < a.size(); ++i) keys_[groups_[i] = count++] = a[i];
  for (; j < b.size(); ++j) keys_[groups_[a.size() + j] = count++] = b[j];
  return {std::span(keys_).first(count), groups_};
}

RowMerger::Grouping RowMerger::group_many(std::span<const SparseRows> lists) {
  keys_.clear();
  for (const SparseRows& list : lists)
    keys_.insert(keys_.end(), list.keys.begin(), list.keys.end());
  sorter_.assign(keys_);
  return {sorter_.keys(), sorter_.groups()};
}

}  // namespace shardwell::store
