#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "store/page_buffer.h"
#include "store/table/keys.h"

// Merges lists of table rows by key.

namespace shardwell::store {

/// What accompanies each pushed row.
struct RowMetadata {
  std::uint32_t occurrences = 0;  ///< How often its id was pushed.
  std::uint32_t number = 0;       ///< The row number that a pull returned, or 0. It saves a lookup.

  [[nodiscard]] RowMetadata joined(RowMetadata other) const {
    const std::uint32_t room = std::numeric_limits<std::uint32_t>::max() - occurrences;
    return {occurrences + std::min(room, other.occurrences), std::max(number, other.number)};
  }
};

/// Table rows with unique, ascending keys.
struct SparseRows {
  std::span<const Key> keys;
  std::span<const RowMetadata> notes;
  std::span<const float> values;
  float weight = 1;

  [[nodiscard]] SparseRows slice(KeyRange wanted, std::size_t width) const {
    const ElementRange range = wanted.within(keys);
    return {keys.subspan(range.begin, range.size()), notes.subspan(range.begin, range.size()),
            values.subspan(range.begin * width, range.size() * width), weight};
  }
};

/// The same, in memory of their own.
struct OwnedRows {
  std::vector<Key> keys;
  std::vector<RowMetadata> notes;
  std::vector<float> values;

  [[nodiscard]] static OwnedRows copy_of(const SparseRows& rows) {
    return {{rows.keys.begin(), rows.keys.end()},
            {rows.notes.begin(), rows.notes.end()},
            {rows.values.begin(), rows.values.end()}};
  }
  [[nodiscard]] SparseRows view() const { return {keys, notes, values}; }
};

inline constexpr std::size_t kNormBins = 256;

inline void add_squared_norms(const SparseRows& rows, std::size_t width, std::span<double> bins) {
  const kernels::Source all{rows.values.data()};
  for (std::size_t row = 0; row < rows.keys.size(); ++row) {
    const auto square = static_cast<float>(kernels::squared_norm({&all, 1}, row * width, width));
    bins[std::bit_cast<std::uint32_t>(square) >> 23U] += static_cast<double>(square);
  }
}

/// How rows with the same key are combined.
enum class Merge : std::uint8_t { sum, last };

/// Adds or assigns row i of `rows` to row `groups[i]` of `out`, which starts as zeros.
void merge_rows(kernels::Source rows, std::span<const std::uint32_t> groups, std::size_t width,
                Merge merge, float* out);

/// Merges lists of rows into one, and reuses its memory from call to call.
class RowMerger {
 public:
  /// Sums are weighted, and follow the order of the lists. The result lasts until the next call.
  [[nodiscard]] SparseRows merge(std::span<const SparseRows> lists, std::size_t width, Merge merge);
  /// The same, for a result that is kept.
  [[nodiscard]] OwnedRows merge_to_keep(std::span<const SparseRows> lists, std::size_t width,
                                        Merge merge);

 private:
  /// The merged keys, and the group of each row of each list in turn.
  using Grouping = std::pair<std::span<const Key>, std::span<const std::uint32_t>>;

  [[nodiscard]] Grouping group(std::span<const SparseRows> lists);
  [[nodiscard]] Grouping group_two(std::span<const Key> a, std::span<const Key> b);
  [[nodiscard]] Grouping group_many(std::span<const SparseRows> lists);

  std::vector<Key> keys_;
  std::vector<std::uint32_t> groups_;
  UniqueKeys sorter_;
  std::vector<RowMetadata> notes_;
  PageBuffer values_;
};

}  // namespace shardwell::store
