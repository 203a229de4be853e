// The members of `TableShard` for admission, erasure, eviction by age, and the memory limit.

#include <fmt/format.h>

#include <algorithm>

#include "shardwell/error.h"
#include "store/table/table_shard.h"

namespace shardwell::store {

bool TableShard::admit(Key key, std::uint32_t occurrences) {
  if (retention_.admit_after <= 1) return true;
  Slot& slot = candidates_.index.find(candidates_.index.leaf_of(key), key);
  const std::uint64_t total = std::uint64_t{occurrences} + (is_live(slot) ? slot.value : 0);
  if (slot.value != 0 || total < retention_.admit_after) candidates_.changes.add(key);
  if (total >= retention_.admit_after) {
    if (slot.value != 0) candidates_.index.erase(slot);
    return true;
  }
  const Slot counted{key, static_cast<std::uint32_t>(total), open_step()};
  if (slot.value != 0) {
    slot = counted;
  } else {
    insert(candidates_, counted);
  }
  return false;
}

std::uint32_t TableShard::make_row(Key key) {
  // A row may have expired, and not be cleared out yet.
  Slot* const expired =
      retention_.evict_after > 0 ? &rows_.index.find(rows_.index.leaf_of(key), key) : nullptr;
  std::uint32_t number = expired != nullptr ? expired->value : 0;
  if (number != 0) {
    expired->step = open_step();
  } else {
    number = take_row();
    insert(rows_, {key, number, open_step()});
  }
  rows_.changes.add(key, number);
  return number;
}

std::uint32_t TableShard::take_row() {
  if (!pool_.has_spare() && pool_.can_grow() && budget_.allows(pool_.row_bytes())) {
    budget_.charge(pool_.row_bytes());
    return pool_.take();
  }
  for (std::size_t tried = 0; !pool_.has_spare(); ++tried) {
    if (tried == rows_.index.leaves()) fail_full();
    make_room(rows_, rows_.take_turn());
  }
  return pool_.take();
}

void TableShard::insert(AgingIndex& ledger, const Slot& slot) {
  KeyIndex& index = ledger.index;
  std::size_t leaf = index.leaf_of(slot.key);
  if (index.is_full(leaf)) {
    // Counts of ids that wait for admission must not use up the memory of rows.
    const bool has_its_share = &ledger == &candidates_ && retention_.evict_when_full &&
                               index.bytes() >= budget_.limit() / 4;
    if (!has_its_share && budget_.allows(KeyIndex::kLeafBytes)) {
      budget_.charge(KeyIndex::kLeafBytes);
      index.split(leaf, slot.key);
    } else {
      make_room_in_index(ledger, slot.key);
    }
    leaf = index.leaf_of(slot.key);
  }
  index.insert(leaf, slot);
}

// A leaf that has far more than its share of the key range, as after a load in key order, gets the
// memory of others. Or all keys in that range would compete for its slots.
void TableShard::make_room_in_index(AgingIndex& ledger, Key key) {
  KeyIndex& index = ledger.index;
  const KeyRange range = index.range_of(index.leaf_of(key));
  const bool is_too_wide = (range.last - range.first) / 3 > KeyRange{}.last / index.leaves();
  for (std::size_t in_vain = 0; in_vain < index.leaves();) {
    if (index.join_sparse_leaves()) return index.split(index.leaf_of(key), key);
    if (!is_too_wide) break;
    const std::size_t other = ledger.take_turn();
    in_vain = other != index.leaf_of(key) && make_room(ledger, other) ? 0 : in_vain + 1;
  }
  if (!make_room(ledger, index.leaf_of(key))) fail_full();
}

void TableShard::erase(std::span<const Key> keys) {
  keeps_numbers_ = false;
  for (const Key key : keys) {
    for (AgingIndex* ledger : {&rows_, &candidates_}) {
      Slot& slot = ledger->index.find(ledger->index.leaf_of(key), key);
      if (slot.value == 0) continue;
      if (ledger == &rows_) pool_.give_back(slot.value);
      ledger->changes.add(key);
      ledger->index.erase(slot);
    }
  }
}

void TableShard::end_step() {
  constexpr double kPassesPerLife = 4;  // So expired rows add about a quarter at most.
  ++now_;
  limit_change_logs();
  if (retention_.evict_after == 0) return;
  for (AgingIndex* ledger : {&rows_, &candidates_}) {
    const double share = std::min(1.0, kPassesPerLife / retention_.evict_after);
    ledger->leaves_due += share * static_cast<double>(ledger->index.leaves());
    for (; ledger->leaves_due >= 1; --ledger->leaves_due) erase_old(*ledger, ledger->take_turn());
  }
}

bool TableShard::erase_old(AgingIndex& ledger, std::size_t leaf, std::optional<EvictionRank> from) {
  const std::uint64_t before = ledger.index.size();
  ledger.index.erase_if(leaf, [&](const Slot& slot) {
    const bool goes = !is_live(slot) || (from && seniority(slot) >= *from);
    if (goes && is_live(slot)) ledger.changes.add(slot.key);
    if (goes && &ledger == &rows_) pool_.give_back(slot.value);
    return goes;
  });
  return ledger.index.size() < before;
}

// A leaf is a fair sample of the table, so its oldest rows are among the oldest of all.
bool TableShard::make_room(AgingIndex& ledger, std::size_t leaf) {
  if (!retention_.evict_when_full) return erase_old(ledger, leaf);
  std::vector<EvictionRank> ages;
  for (const Slot& slot : ledger.index.slots_of(leaf)) {
    if (slot.value != 0 && age(slot) >= 0) ages.push_back(seniority(slot));  // Not of an open step.
  }
  if (ages.empty()) return false;
  const auto cut = ages.begin() + std::ssize(ages) / 16;
  std::ranges::nth_element(ages, cut, std::greater());
  return erase_old(ledger, leaf, *cut);
}

void TableShard::erase_all_expired() {
  if (retention_.evict_after == 0) return;
  for (AgingIndex* ledger : {&rows_, &candidates_}) {
    for (std::size_t leaf = 0; leaf < ledger->index.leaves(); ++leaf) erase_old(*ledger, leaf);
  }
}

void TableShard::fail_full() const {
  const std::string full =
      fmt::format("the table \"{}\" is full at {} rows on this ps", name_, rows_.index.size());
  if (!pool_.can_grow()) throw Error(ErrorCategory::storage, full + ". Add ps ranks");
  throw Error(ErrorCategory::storage,
              fmt::format("{}, whose memory limit is {:.1f} MiB{}. {}", full,
                          static_cast<double>(budget_.limit()) * 0x1p-20,
                          budget_.used_by_others() > 0 ? " for all its jobs" : "",
                          retention_.evict_when_full
                              ? "One step's rows alone do not fit: raise the limit, or add ps ranks"
                              : "Raise the limit, add ps ranks, admit fewer ids, or let the table "
                                "evict rows when it is full"));
}

}  // namespace shardwell::store
