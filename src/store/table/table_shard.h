#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/memory_budget.h"
#include "store/optimizers.h"
#include "store/spec.h"
#include "store/table/change_log.h"
#include "store/table/key_index.h"
#include "store/table/row_merger.h"
#include "store/table/row_pool.h"
#include "store/task_runner.h"

namespace shardwell::store {

/// One ps's rows of a table, each followed in memory by its optimizer state.
///
/// A row is treated as evicted as soon as it is too old. Its memory is freed a little later, and
/// results do not depend on when.
class TableShard {
 public:
  /// `budget` outlives the shard.
  TableShard(const VariableSpec& spec, std::uint64_t seed, MemoryBudget& budget);

  [[nodiscard]] std::size_t width() const { return width_; }

  /// `config` needs as much state per row as the one before.
  void reconfigure(const OptimizerConfig& config);

  /// Gives initial rows to those ids from 0 up to `ids` whose keys are in the range. Throws a
  /// storage error if they do not fit. REQUIRES: the shard is empty.
  void create_rows(std::uint64_t ids, KeyRange own);

  /// Copies the rows of ascending keys. A key without a row gets zeros or, if `as_new` and a push
  /// would admit it, its initial values. `numbers`, unless null, receives the row numbers.
  void read(std::span<const Key> keys, bool as_new, float* values, std::uint32_t* numbers,
            TaskRunner& threads) const;

  /// Does the part of an update that changes no row, while a step waits for other tables to arrive.
  /// It looks up the numbers of ascending keys, and readies memory for those that have none.
  void prepare(std::span<const Key> keys, std::span<RowMetadata> notes);

  /// Merges the lists, creates the rows that are admitted, and updates each row once. Of several
  /// assignments the last wins. Throws a storage error if the rows do not fit. REQUIRES: some list
  /// has rows.
  void update(std::span<const SparseRows> lists, const UpdateOp& change, TaskRunner& threads);

  /// Forgets these keys: their rows, or their counts towards admission.
  void erase(std::span<const Key> keys);

  /// Ages the rows, and does a step's share of clearing out old ones.
  void end_step();

  /// Replaces `keys` with up to `most` keys that have rows, ascending from `from`. Returns the key
  /// to continue from, or nothing at the end.
  [[nodiscard]] std::optional<Key> list(Key from, std::size_t most, std::vector<Key>& keys) const;

  /// All of the shard.
  [[nodiscard]] TableImage image() const;
  /// What has changed since the last call, or all of the shard if there is no `changed_bytes`.
  [[nodiscard]] TableImage take_changes();
  /// A bound on the rows that `take_changes` would give, unless it would give all.
  [[nodiscard]] std::optional<std::uint64_t> changed_bytes() const;
  /// Makes the next `take_changes` give all.
  void forget_changes();

  /// These two restore an entry of a checkpoint. `row` includes its optimizer state.
  void restore_row(Key key, std::uint32_t age, const float* row);
  void restore_occurrences(Key key, std::uint32_t age, std::uint32_t occurrences);

  [[nodiscard]] std::uint64_t count_rows();
  /// Rows, optimizer state and indexes.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  using Slot = KeyIndex::Slot;

  /// An index from keys to row numbers or push counts, with the state of its incremental eviction.
  struct AgingIndex {
    KeyIndex index;
    ChangeLog changes;          // Without entries that expire: their age tells of that.
    std::size_t last_turn = 0;  // The leaf that was last cleared out.
    double leaves_due = 0;

    std::size_t take_turn() { return last_turn = (last_turn + 1) % index.leaves(); }
  };

  /// The keys of one update task that have no rows yet.
  struct MissingRows {
    struct Entry {
      Key key = 0;
      std::uint32_t occurrences = 0;
      std::uint32_t number = 0;  // Of its new row, if it is admitted.
    };
    std::vector<Entry> entries;
    std::vector<float> values;
  };
  /// What one update task leaves to be done by a single thread.
  struct TaskResult {
    MissingRows missing;
    std::vector<std::pair<Key, std::uint32_t>> unlogged;  // Rows that it wrote, and their numbers.
  };

  [[nodiscard]] std::uint32_t open_step() const { return static_cast<std::uint32_t>(now_ + 1); }
  [[nodiscard]] std::int32_t age(const Slot& slot) const {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(now_) - slot.step);
  }
  /// The age, and bits that break ties without favouring a range of keys.
  using EvictionRank = std::pair<std::int32_t, std::uint64_t>;
  [[nodiscard]] EvictionRank seniority(const Slot& slot) const {
    return {age(slot), row_key(slot.key)};
  }
  [[nodiscard]] bool is_live(const Slot& slot) const {
    return slot.value != 0 && (retention_.evict_after == 0 ||
                               age(slot) < static_cast<std::int32_t>(retention_.evict_after));
  }

  void update_existing(std::span<const SparseRows> lists, KeyRange keys, const UpdateOp& change,
                       TaskResult& result) const;
  void update_new(const MissingRows& missing, const UpdateOp& change) const;
  /// `keys` are those of the updates, if the rows are packed.
  void apply(const UpdateOp& change, std::span<const kernels::RowUpdate> updates,
             std::span<const Key> keys) const;

  [[nodiscard]] bool admit(Key key, std::uint32_t occurrences);
  [[nodiscard]] std::uint32_t make_row(Key key);
  [[nodiscard]] std::uint32_t take_row();
  void insert(AgingIndex& ledger, const Slot& slot);
  void make_room_in_index(AgingIndex& ledger, Key key);
  /// Writes the values and the optimizer state of a new row.
  void initialize_row(Key key, float* row) const;
  /// They are rounded as the table would store them.
  void write_initial_values(Key key, float* values) const;

  // These two return whether they evicted anything.
  bool erase_old(AgingIndex& ledger, std::size_t leaf, std::optional<EvictionRank> from = {});
  bool make_room(AgingIndex& ledger, std::size_t leaf);
  void erase_all_expired();
  [[noreturn]] void fail_full() const;

  [[nodiscard]] IndexImage changes_of(const AgingIndex& ledger) const;
  void limit_change_logs();

  std::string name_;
  std::size_t width_;
  InitRule init_;
  std::uint64_t stream_;
  RetentionPolicy retention_;
  bool keeps_numbers_ = true;  // Row numbers are stable unless the table has ever lost a row.
  bool rowwise_;
  std::vector<float> first_state_;
  MemoryBudget& budget_;

  RowCodec codec_;
  RowPool pool_;
  AgingIndex rows_;
  AgingIndex candidates_;
  std::uint64_t now_ = 0;  // The steps that have ended since the shard was made.

  std::vector<TaskResult> results_;  // By task.
};

}  // namespace shardwell::store
