#include "store/table_shard.h"

#include <fmt/format.h>

#include <algorithm>

#include "shardwell/error.h"
#include "store/initial_values.h"
#include "store/optimizers.h"

namespace shardwell::store {

TableShard::TableShard(const VariableSpec& spec, std::uint64_t seed, MemoryBudget& budget)
    : name_(spec.name),
      width_(spec.size()),
      init_(spec.init),
      stream_(stream_of(seed, spec.name)),
      rowwise_(std::holds_alternative<RowwiseAdagrad>(spec.tuning.optimizer)),
      budget_(budget),
      pool_(width_ + first_row_state(spec.tuning, width_).size()) {
  retune(spec.tuning);
  budget_.used += bytes();
}

void TableShard::retune(const Tuning& tuning) {
  erase_all_expired();  // Or a longer life would bring some back.
  retention_ = tuning.retention;
  first_state_ = first_row_state(tuning, width_);
}

void TableShard::read(std::span<const Key> keys, bool as_new, float* values) {
  rows_.index.find_all(keys, found_);
  sources_.resize(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    float* const row = values + i * width_;
    if (is_live(*found_[i])) {
      sources_[i] = pool_.at(found_[i]->value);
      continue;
    }
    sources_[i] = row;
    if (as_new && retention_.admit_after <= 1) {
      write_initial_values(keys[i], row);
    } else {
      std::fill_n(row, width_, 0.0F);
    }
  }
  kernels::gather_rows(sources_, width_, values);
}

void TableShard::update(const Rows& rows, const Change& change, Crew& crew) {
  // Rows that exist are marked first, so that making room for new ones does not evict them.
  const auto step = static_cast<std::uint32_t>(now_ + 1);
  rows_.index.find_all(rows.keys, found_);
  numbers_.resize(rows.keys.size());
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    Slot& slot = *found_[i];
    numbers_[i] = is_live(slot) ? slot.value : 0;
    if (numbers_[i] != 0) slot.step = step;
  }
  const bool assigns = std::holds_alternative<kernels::AssignRule>(change.rule);
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    if (numbers_[i] == 0 && (assigns || admit(rows.keys[i], rows.sightings[i], step))) {
      numbers_[i] = make_row(rows.keys[i], step);
    }
  }

  updates_.resize(numbers_.size());
  std::size_t count = 0;
  for (std::size_t i = 0; i < numbers_.size(); ++i) {
    if (numbers_[i] != 0) updates_[count++] = {pool_.at(numbers_[i]), &rows.values[i * width_]};
  }
  const std::size_t per_task = divide_up(8192, std::max<std::size_t>(width_, 16));
  const auto apply = [&](std::size_t task) {
    const std::size_t first = task * per_task;
    kernels::apply_rows(change.rule, rowwise_, change.scale, change.limit,
                        std::span(updates_).subspan(first, std::min(per_task, count - first)),
                        width_);
  };
  crew.run(divide_up(count, per_task), std::cref(apply));
}

bool TableShard::admit(Key key, std::uint32_t sightings, std::uint32_t step) {
  if (retention_.admit_after <= 1) return true;
  Slot& slot = candidates_.index.find(candidates_.index.leaf_of(key), key);
  const std::uint64_t total = std::uint64_t{sightings} + (is_live(slot) ? slot.value : 0);
  if (total >= retention_.admit_after) {
    if (slot.value != 0) candidates_.index.erase(slot);
    return true;
  }
  const Slot counted{key, static_cast<std::uint32_t>(total), step};
  if (slot.value != 0) {
    slot = counted;
  } else {
    insert(candidates_, counted);
  }
  return false;
}

std::uint32_t TableShard::make_row(Key key, std::uint32_t step) {
  Slot& slot = rows_.index.find(rows_.index.leaf_of(key), key);
  std::uint32_t number = slot.value;  // A row that has expired, and is not cleared out yet.
  if (number != 0) {
    slot.step = step;
  } else {
    number = take_row();
    insert(rows_, {key, number, step});
  }
  write_initial_values(key, pool_.at(number));
  std::ranges::copy(first_state_, pool_.at(number) + width_);
  return number;
}

std::uint32_t TableShard::take_row() {
  if (!pool_.has_spare() && pool_.can_grow() && budget_.allows(pool_.row_bytes())) {
    budget_.used += pool_.row_bytes();
    return pool_.take();
  }
  for (std::size_t tried = 0; !pool_.has_spare(); ++tried) {
    if (tried == rows_.index.leaves()) fail_full();
    make_room(rows_, rows_.take_turn());
  }
  return pool_.take();
}

void TableShard::insert(Ledger& ledger, const Slot& slot) {
  KeyIndex& index = ledger.index;
  if (index.is_full(index.leaf_of(slot.key))) {
    // Counts that may be evicted must not crowd out the rows that they are kept for.
    const bool has_its_share =
        &ledger == &candidates_ && retention_.evict_when_full && index.bytes() >= budget_.limit / 4;
    if (!has_its_share && budget_.allows(KeyIndex::kLeafBytes)) {
      budget_.used += KeyIndex::kLeafBytes;
      index.split(index.leaf_of(slot.key), slot.key);
    } else {
      make_room_in_index(ledger, slot.key);
    }
  }
  index.insert(index.leaf_of(slot.key), slot);
}

// A leaf that has far more than its share of the key range, as after a load in key order, gets the
// memory of others. Or all keys in that range would compete for its slots.
void TableShard::make_room_in_index(Ledger& ledger, Key key) {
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

void TableShard::write_initial_values(Key key, float* values) const {
  initialize(init_, stream_of(stream_, key), 0, {values, width_});
}

void TableShard::end_step() {
  constexpr double kPassesPerLife = 4;  // So expired rows add about a quarter at most.
  ++now_;
  if (retention_.evict_after == 0) return;
  for (Ledger* ledger : {&rows_, &candidates_}) {
    const double share = std::min(1.0, kPassesPerLife / retention_.evict_after);
    ledger->leaves_due += share * static_cast<double>(ledger->index.leaves());
    for (; ledger->leaves_due >= 1; --ledger->leaves_due) erase_old(*ledger, ledger->take_turn());
  }
}

bool TableShard::erase_old(Ledger& ledger, std::size_t leaf, std::optional<Seniority> from) {
  const std::uint64_t before = ledger.index.size();
  ledger.index.erase_if(leaf, [&](const Slot& slot) {
    const bool goes = !is_live(slot) || (from && seniority(slot) >= *from);
    if (goes && &ledger == &rows_) pool_.give_back(slot.value);
    return goes;
  });
  return ledger.index.size() < before;
}

// A leaf is a fair sample of the table, so its oldest rows are among the oldest of all.
bool TableShard::make_room(Ledger& ledger, std::size_t leaf) {
  if (!retention_.evict_when_full) return erase_old(ledger, leaf);
  std::vector<Seniority> ages;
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
  for (Ledger* ledger : {&rows_, &candidates_}) {
    for (std::size_t leaf = 0; leaf < ledger->index.leaves(); ++leaf) erase_old(*ledger, leaf);
  }
}

void TableShard::fail_full() const {
  const std::string full =
      fmt::format("the table \"{}\" is full at {} rows on this ps", name_, rows_.index.size());
  if (!pool_.can_grow()) throw Error(ErrorCategory::storage, full + ". Add ps ranks");
  throw Error(ErrorCategory::storage,
              fmt::format("{}, whose memory limit is {:.1f} MiB. {}", full,
                          static_cast<double>(budget_.limit) * 0x1p-20,
                          retention_.evict_when_full
                              ? "One step's rows alone do not fit: raise the limit, or add ps ranks"
                              : "Raise the limit, add ps ranks, admit fewer ids, or let the table "
                                "evict rows when it is full"));
}

std::optional<Key> TableShard::list(Key from, std::size_t most, std::vector<Key>& keys) const {
  const std::size_t leaf = rows_.index.leaf_of(from);
  keys.clear();
  for (const Slot& slot : rows_.index.slots_of(leaf)) {
    if (is_live(slot) && slot.key >= from) keys.push_back(slot.key);
  }
  std::optional<Key> next;
  if (keys.size() > most) {
    std::ranges::nth_element(keys, keys.begin() + static_cast<std::ptrdiff_t>(most));
    next = keys[most];
    keys.resize(most);
  } else if (leaf + 1 < rows_.index.leaves()) {
    next = rows_.index.range_of(leaf + 1).first;
  }
  std::ranges::sort(keys);
  return next;
}

std::uint64_t TableShard::count_rows() {
  erase_all_expired();
  return rows_.index.size();
}

std::uint64_t TableShard::bytes() const {
  return pool_.bytes() + rows_.index.bytes() + candidates_.index.bytes();
}

}  // namespace shardwell::store
