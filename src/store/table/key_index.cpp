#include "store/table/key_index.h"

#include <algorithm>
#include <array>
#include <utility>

namespace shardwell::store {

KeyIndex::KeyIndex() : memory_(kLeafBytes), leaves_(1) {}

IndexImage KeyIndex::image() const {
  IndexImage image{{memory_.data(), bytes()}, {}};
  for (const Leaf& leaf : leaves_) image.leaves.push_back(leaf.place);
  return image;
}

std::size_t KeyIndex::leaf_of(Key key) const {
  const auto after = std::ranges::upper_bound(leaves_, key, {}, &Leaf::first);
  return static_cast<std::size_t>(after - leaves_.begin()) - 1;
}

KeyRange KeyIndex::range_of(std::size_t leaf) const {
  return {leaves_[leaf].first, leaf + 1 < leaves() ? leaves_[leaf + 1].first - 1 : KeyRange{}.last};
}

void KeyIndex::find_all(std::span<const Key> keys, Slot** found) const {
  constexpr std::size_t kAhead = 32;
  for (std::size_t i = 0; i < keys.size();) {
    const std::size_t leaf = leaf_of(keys[i]);
    const Key last = range_of(leaf).last;
    Slot* const slots = slots_of(leaf).data();
    for (; i < keys.size() && keys[i] <= last; ++i) found[i] = slots;
  }

  // The first line is searched without a branch. What is not in it waits for the next to arrive.
  std::array<std::size_t, 256> unsettled;  // NOLINT(*-member-init): written before it is read.
  std::size_t count = 0;
  for (std::size_t i = 0; i < std::min(kAhead, keys.size()); ++i)
    __builtin_prefetch(found[i] + home_of(keys[i]));
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (i + kAhead < keys.size()) __builtin_prefetch(found[i + kAhead] + home_of(keys[i + kAhead]));
    const Key key = keys[i];
    Slot* const line = found[i] + home_of(key);
    const auto is = [&](std::size_t k) { return static_cast<std::size_t>(line[k].key == key); };
    const std::size_t hits = is(0) + is(1) + is(2) + is(3);
    const auto settled = static_cast<std::size_t>(hits == 1);  // Free slots all have the key 0.
    __builtin_prefetch(line + (1 - settled) * kLineSlots);
    found[i] += settled * (home_of(key) + is(1) + 2 * is(2) + 3 * is(3));
    unsettled[count] = i;
    count += 1 - settled;
    if (count < unsettled.size() && i + 1 < keys.size()) continue;
    for (const std::size_t j : std::span(unsettled).first(std::exchange(count, 0))) {
      found[j] = &probe({found[j], kLeafSlots}, keys[j]);
    }
  }
}

void KeyIndex::insert(std::size_t leaf, const Slot& slot) {
  find(leaf, slot.key) = slot;
  ++leaves_[leaf].size;
  ++size_;
}

// Backward-shift deletion: later slots move into the gap, unless that is before their home slot.
void KeyIndex::erase(Slot& slot) {
  const std::size_t leaf = leaf_of(slot.key);
  const std::span<Slot> slots = slots_of(leaf);
  auto gap = static_cast<std::size_t>(&slot - slots.data());
  for (std::size_t at = (gap + 1) % kLeafSlots; slots[at].value != 0; at = (at + 1) % kLeafSlots) {
    if ((at - home_of(slots[at].key)) % kLeafSlots >= (at - gap) % kLeafSlots) {
      slots[std::exchange(gap, at)] = slots[at];
    }
  }
  slots[gap] = {};
  --leaves_[leaf].size;
  --size_;
}

void KeyIndex::split(std::size_t leaf, Key coming) {
  if (spare_places_.empty()) {
    memory_.grow(bytes() + kLeafBytes);
    spare_places_.push_back(static_cast<std::uint32_t>(leaves()));
  }
  moving_.clear();
  collect(leaf);

  // Keys that come in ascending order, as from a scan, would never fill the lower leaf again.
  const bool ascends = coming > std::ranges::max(moving_, {}, &Slot::key).key;
  const std::size_t percent = (ascends ? 60 : 35) + row_key(leaves()) % 31;
  const std::size_t lower = moving_.size() * percent / 100;
  const auto middle = moving_.begin() + static_cast<std::ptrdiff_t>(lower);
  std::ranges::nth_element(moving_, middle, {}, &Slot::key);

  leaves_.insert(leaves_.begin() + static_cast<std::ptrdiff_t>(leaf) + 1,
                 {middle->key, spare_places_.back()});
  spare_places_.pop_back();
  refill(leaf, std::span(moving_).first(lower));
  refill(leaf + 1, std::span(moving_).subspan(lower));
}

bool KeyIndex::join_sparse_leaves() {
  const auto pair = std::ranges::adjacent_find(
      leaves_, [](const Leaf& a, const Leaf& b) { return a.size + b.size <= kLeafSlots * 3 / 4; });
  if (pair == leaves_.end()) return false;
  const auto leaf = static_cast<std::size_t>(pair - leaves_.begin());
  moving_.clear();
  collect(leaf);
  collect(leaf + 1);
  size_ -= pair[1].size;
  spare_places_.push_back(pair[1].place);
  leaves_.erase(pair + 1);
  refill(leaf, moving_);
  return true;
}

void KeyIndex::collect(std::size_t leaf) {
  for (const Slot& slot : slots_of(leaf)) {
    if (slot.value != 0) moving_.push_back(slot);
  }
}

void KeyIndex::refill(std::size_t leaf, std::span<const Slot> slots) {
  size_ -= std::exchange(leaves_[leaf].size, 0);
  std::ranges::fill(slots_of(leaf), Slot{});
  for (const Slot& slot : slots) insert(leaf, slot);
}

}  // namespace shardwell::store
