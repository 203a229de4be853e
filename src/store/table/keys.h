#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "shardwell/table.h"
#include "store/tensor/blocks.h"

// Inside the library a row is identified by its key, the `row_key` hash of its id. Keys are
// uniform, so a range of them is a fair sample of a table, and they sort in linear time.

namespace shardwell::store {

using Key = std::uint64_t;

/// The inverse of `row_key`.
[[nodiscard]] constexpr std::uint64_t id_of(Key key) {
  key = (key ^ (key >> 31U) ^ (key >> 62U)) * 0x319642B2D24D8EC3U;
  key = (key ^ (key >> 27U) ^ (key >> 54U)) * 0x96DE1B173F119089U;
  return key ^ (key >> 30U) ^ (key >> 60U);
}

/// The keys [first, last].
struct KeyRange {
  Key first = 0;
  Key last = std::numeric_limits<Key>::max();

  /// One of `count` nearly equal parts. There must be at least `count` keys.
  [[nodiscard]] KeyRange part(std::uint64_t index, std::uint64_t count) const;

  /// Where these keys lie among `sorted`.
  [[nodiscard]] ElementRange within(std::span<const Key> sorted) const;
};

/// The sorted unique keys of a list, with the inverse index, as `numpy.unique` returns them.
class UniqueKeys {
 public:
  /// The list has fewer than 2^32 keys.
  void assign(std::span<const Key> list);

  /// The unique keys, ascending.
  [[nodiscard]] std::span<const Key> keys() const { return keys_; }
  /// For each entry of the list, the index of its key.
  [[nodiscard]] std::span<const std::uint32_t> groups() const { return groups_; }

 private:
  void choose_leaders(std::span<const Key> list);
  void scatter(std::span<const Key> list);
  void settle(std::span<const Key> list);

  std::vector<Key> keys_;
  std::vector<std::uint32_t> groups_;
  std::vector<std::uint32_t> leaders_;  // The places in the list that are sorted.
  std::vector<std::uint32_t> places_;   // The same, beside their `keys_`.
  std::vector<std::uint32_t> scratch_;
};

}  // namespace shardwell::store
