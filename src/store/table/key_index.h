#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "store/page_buffer.h"
#include "store/shard_image.h"
#include "store/table/keys.h"

namespace shardwell::store {

/// A hash map from keys to 32-bit values that never rehashes as a whole.
///
/// It is a sorted list of leaves: small hash tables of one size, each for a range of keys. A full
/// leaf splits in two, so growing takes bounded time and no spare memory, and keys can be visited
/// in order. Splits are uneven, so leaves do not all fill at once, and the index stays near 28
/// bytes a key.
class KeyIndex {
 public:
  using Slot = IndexSlot;

  static constexpr std::size_t kLeafSlots = 8192;
  static constexpr std::size_t kLeafBytes = kLeafSlots * sizeof(Slot);

  KeyIndex();

  [[nodiscard]] std::size_t leaves() const { return leaves_.size(); }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::uint64_t bytes() const {
    return (leaves() + spare_places_.size()) * kLeafBytes;
  }

  [[nodiscard]] IndexImage image() const;

  // Leaves are numbered in key order, so a split renumbers them.
  [[nodiscard]] std::size_t leaf_of(Key key) const;
  [[nodiscard]] KeyRange range_of(std::size_t leaf) const;
  [[nodiscard]] std::span<Slot> slots_of(std::size_t leaf) const {
    return memory_.as<Slot>().subspan(leaves_[leaf].place * kLeafSlots, kLeafSlots);
  }
  [[nodiscard]] bool is_full(std::size_t leaf) const {
    return leaves_[leaf].size >= kLeafSlots * 55 / 64;
  }

  /// The key's slot, or the free one that it would take. Inserting or erasing moves slots.
  [[nodiscard]] Slot& find(std::size_t leaf, Key key) const { return probe(slots_of(leaf), key); }

  /// Finds the slots of ascending keys, overlapping their cache misses.
  void find_all(std::span<const Key> keys, Slot** found) const;

  /// Adds a new key to its leaf, which is not full.
  void insert(std::size_t leaf, const Slot& slot);

  void erase(Slot& slot);

  /// Makes room in a full leaf for `coming`.
  void split(std::size_t leaf, Key coming);

  /// Joins two neighbours that have few keys between them, so that the next split needs no memory.
  /// False if there are none.
  bool join_sparse_leaves();

  /// Erases the leaf's slots for which `goes`, which is called once for each, is true.
  template <class Predicate>
  void erase_if(std::size_t leaf, Predicate goes) {
    moving_.clear();
    for (const Slot& slot : slots_of(leaf)) {
      if (slot.value != 0 && !goes(slot)) moving_.push_back(slot);
    }
    if (moving_.size() < leaves_[leaf].size) refill(leaf, moving_);
  }

 private:
  struct Leaf {
    Key first = 0;
    std::uint32_t place = 0;  // In memory.
    std::uint32_t size = 0;
  };

  /// A search starts at the start of a cache line, and so mostly ends within it.
  static constexpr std::size_t kLineSlots = 64 / sizeof(Slot);
  [[nodiscard]] static std::size_t home_of(Key key) { return key * kLineSlots % kLeafSlots; }

  [[nodiscard]] static Slot& probe(std::span<Slot> leaf, Key key) {
    std::size_t at = home_of(key);
    while (leaf[at].key != key && leaf[at].value != 0) at = (at + 1) % kLeafSlots;
    return leaf[at];
  }

  void collect(std::size_t leaf);
  void refill(std::size_t leaf, std::span<const Slot> slots);

  PageBuffer memory_;
  std::vector<Leaf> leaves_;
  std::vector<std::uint32_t> spare_places_;
  std::uint64_t size_ = 0;
  std::vector<Slot> moving_;
};

}  // namespace shardwell::store
