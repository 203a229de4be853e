#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "store/keys.h"
#include "store/pages.h"

namespace shardwell::store {

/// Rows on their way into a table, by ascending key and with each key once.
struct Rows {
  std::span<const Key> keys;
  std::span<const std::uint32_t> sightings;  ///< How often each id was pushed.
  std::span<const float> values;
  float weight = 1;

  [[nodiscard]] Rows slice(KeyRange wanted, std::size_t width) const {
    const Range range = wanted.within(keys);
    return {keys.subspan(range.begin, range.size()), sightings.subspan(range.begin, range.size()),
            values.subspan(range.begin * width, range.size() * width), weight};
  }
};

/// What becomes of several rows with one key.
enum class Merge : std::uint8_t { sum, last };

/// Writes a row to `out` for each group. `sources` has one for each of the groups' places.
void merge_groups(const KeyGroups& groups, std::span<const kernels::Source> sources,
                  std::size_t width, Merge merge, float* out);

/// Merges lists of rows into one, and reuses its memory from call to call.
class RowMerger {
 public:
  /// Sums are weighted, and follow the order of the lists. The result lasts until the next call.
  [[nodiscard]] Rows merge(std::span<const Rows> lists, std::size_t width, Merge merge);

 private:
  struct Entry {
    kernels::Source source;
    std::uint32_t sightings = 0;
  };

  [[nodiscard]] Rows sum_two(const Rows& a, const Rows& b, std::size_t width);

  std::vector<Key> keys_;
  std::vector<std::uint32_t> starts_;
  std::vector<Entry> entries_;
  KeyGroups groups_;
  std::vector<kernels::Source> sources_;
  std::vector<std::uint32_t> sightings_;
  Pages values_;
};

}  // namespace shardwell::store
