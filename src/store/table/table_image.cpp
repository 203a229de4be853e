// The members of `TableShard` for checkpoints.

#include "store/table/table_shard.h"

namespace shardwell::store {

TableImage TableShard::image() const {
  return {{pool_.data(), pool_.bytes()},
          codec_,
          rows_.index.image(),
          candidates_.index.image(),
          static_cast<std::uint32_t>(now_),
          retention_.evicts(),
          retention_.evict_after};
}

std::optional<std::uint64_t> TableShard::changed_bytes() const {
  if (!rows_.changes.is_recording() || !candidates_.changes.is_recording()) return std::nullopt;
  return rows_.changes.keys().size() * pool_.row_bytes();
}

TableImage TableShard::take_changes() {
  TableImage taken = image();
  if (changed_bytes()) {
    taken.is_complete = false;
    taken.numbers = changes_of(rows_);
    taken.occurrences = changes_of(candidates_);
  }
  rows_.changes.restart();
  candidates_.changes.restart();
  return taken;
}

IndexImage TableShard::changes_of(const AgingIndex& ledger) const {
  UniqueKeys unique;
  unique.assign(ledger.changes.keys());
  const std::span<const Key> keys = unique.keys();
  std::vector<Slot*> found(keys.size());
  ledger.index.find_all(keys, found.data());

  IndexImage changes;
  changes.written.reserve(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (is_live(*found[i])) {
      changes.written.push_back(*found[i]);
    } else {
      changes.erased.push_back(keys[i]);
    }
  }
  return changes;
}

void TableShard::forget_changes() {
  rows_.changes.give_up();
  candidates_.changes.give_up();
}

// Both indexes are measured against the whole, or a few ids that wait for admission would make
// every save of a large table complete.
void TableShard::limit_change_logs() {
  const std::uint64_t entries = rows_.index.size() + candidates_.index.size();
  rows_.changes.give_up_if_over_half_of(entries);
  candidates_.changes.give_up_if_over_half_of(entries);
}

void TableShard::restore_row(Key key, std::uint32_t age, const float* row) {
  const std::uint32_t number = take_row();
  codec_.pack(row, pool_.at(number));
  insert(rows_, {key, number, static_cast<std::uint32_t>(now_) - age});
}

void TableShard::restore_occurrences(Key key, std::uint32_t age, std::uint32_t occurrences) {
  insert(candidates_, {key, occurrences, static_cast<std::uint32_t>(now_) - age});
}

}  // namespace shardwell::store
