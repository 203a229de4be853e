#include "store/table/table_shard.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "shardwell/error.h"
#include "store/initial_values.h"
#include "store/optimizers.h"

namespace shardwell::store {
namespace {

constexpr std::size_t kRowsPerTask = 512;
constexpr std::size_t kRowsAhead = 16;

/// Memory that a thread keeps from task to task.
struct Scratch {
  std::vector<SparseRows> parts;
  RowMerger merger;
  std::vector<Key> unknown;
  std::vector<std::size_t> places;
  std::vector<KeyIndex::Slot*> found;
  std::vector<kernels::RowUpdate> updates;
  std::vector<Key> updated;
  std::vector<float> full_rows;
};

Scratch& scratch() {
  thread_local Scratch own;
  return own;
}

}  // namespace

TableShard::TableShard(const VariableSpec& spec, std::uint64_t seed, MemoryBudget& budget)
    : name_(spec.name),
      width_(spec.size()),
      init_(spec.init),
      stream_(stream_of(seed, spec.name)),
      rowwise_(std::holds_alternative<RowwiseAdagrad>(spec.config.optimizer)),
      budget_(budget),
      codec_{spec.storage, width_, first_row_state(spec.config, width_).size()},
      pool_(codec_.stored_floats()) {
  reconfigure(spec.config);
  budget_.charge(bytes());
}

void TableShard::reconfigure(const OptimizerConfig& config) {
  erase_all_expired();  // Or a longer life would bring some back.
  if (config.retention.evicts() && !retention_.evicts()) {  // Ages have not been kept so far.
    for (const KeyIndex* index : {&rows_.index, &candidates_.index}) {
      for (std::size_t leaf = 0; leaf < index->leaves(); ++leaf) {
        for (Slot& slot : index->slots_of(leaf)) slot.step = static_cast<std::uint32_t>(now_);
      }
    }
  }
  if (std::exchange(retention_, config.retention) != config.retention) forget_changes();
  keeps_numbers_ = keeps_numbers_ && !retention_.evicts();
  first_state_ = first_row_state(config, width_);
}

void TableShard::create_rows(std::uint64_t ids, KeyRange own) {
  const double share = static_cast<double>(own.last - own.first) * 0x1p-64;
  const double bytes = static_cast<double>(ids) * share * static_cast<double>(pool_.row_bytes());
  if (bytes > static_cast<double>(budget_.limit())) {
    throw Error(
        ErrorCategory::storage,
        fmt::format("the {} initial rows of \"{}\" need {:.0f} MiB on each ps, whose memory limit "
                    "is {:.0f} MiB. Raise the limit, add ps ranks, or do not preallocate",
                    ids, name_, bytes * 0x1p-20, static_cast<double>(budget_.limit()) * 0x1p-20));
  }
  std::vector<Key> keys;
  for (std::uint64_t id = 0; id < ids; ++id) {
    if (const Key key = row_key(id); key >= own.first && key <= own.last) keys.push_back(key);
  }
  std::ranges::sort(keys);  // Steps go by ascending keys, and so forwards through memory.
  for (const Key key : keys) initialize_row(key, pool_.at(make_row(key)));
}

void TableShard::read(std::span<const Key> keys, bool as_new, float* values, std::uint32_t* numbers,
                      TaskRunner& threads) const {
  const auto read_some = [&](std::size_t task) {
    const std::size_t first = task * kRowsPerTask;
    const std::size_t count = std::min(kRowsPerTask, keys.size() - first);
    std::array<Slot*, kRowsPerTask> found;           // NOLINT(*-member-init): written next.
    std::array<const float*, kRowsPerTask> sources;  // NOLINT(*-member-init)
    rows_.index.find_all(keys.subspan(first, count), found.data());
    for (std::size_t i = 0; i < count; ++i) {
      float* const row = values + (first + i) * width_;
      const bool exists = is_live(*found[i]);
      sources[i] = exists ? pool_.at(found[i]->value) : row;
      if (numbers != nullptr) numbers[first + i] = keeps_numbers_ ? found[i]->value : 0;
      if (exists) continue;
      if (as_new && retention_.admit_after <= 1) {
        write_initial_values(keys[first + i], row);
      } else {
        std::fill_n(row, width_, 0.0F);
      }
    }
    float* const out = values + first * width_;
    if (!codec_.is_packed()) return kernels::gather_rows({sources.data(), count}, width_, out);
    for (std::size_t i = 0; i < count; ++i) {
      if (i + kRowsAhead < count) __builtin_prefetch(sources[i + kRowsAhead]);
      if (sources[i] != out + i * width_) codec_.unpack_values(sources[i], out + i * width_);
    }
  };
  threads.run(divide_up(keys.size(), kRowsPerTask), std::cref(read_some));
}

void TableShard::prepare(std::span<const Key> keys, std::span<RowMetadata> notes) {
  if (!keeps_numbers_) return;
  std::vector<Slot*>& found = scratch().found;
  found.resize(keys.size());
  rows_.index.find_all(keys, found.data());
  std::uint64_t missing = 0;
  for (std::size_t i = 0; i < keys.size(); ++i)
    missing += (notes[i].number = found[i]->value) == 0 ? 1U : 0U;
  if (retention_.admit_after <= 1) pool_.prefault(missing);
}

// Each task takes a range of keys from merge to update while it is in the cache. Only the making
// of rows, which changes the index, is left to one thread.
void TableShard::update(std::span<const SparseRows> lists, const UpdateOp& change,
                        TaskRunner& threads) {
  const std::span<const Key> longest =
      std::ranges::max(lists, {}, [](const SparseRows& list) { return list.keys.size(); }).keys;
  const std::size_t tasks = divide_up(longest.size(), kRowsPerTask);
  if (results_.size() < tasks) results_.resize(tasks);
  const auto update_some = [&](std::size_t task) {
    KeyRange keys;
    if (task > 0) keys.first = longest[task * kRowsPerTask];
    if (task + 1 < tasks) keys.last = longest[(task + 1) * kRowsPerTask] - 1;
    update_existing(lists, keys, change, results_[task]);
  };
  threads.run(tasks, std::cref(update_some));

  const bool assigns = std::holds_alternative<kernels::AssignRule>(change.rule);
  bool has_made_rows = false;
  for (auto& [missing, unlogged] : std::span(results_).first(tasks)) {
    for (const auto& [key, number] : unlogged) rows_.changes.add(key, number);
    for (auto& [key, occurrences, number] : missing.entries) {
      if (assigns || admit(key, occurrences)) number = make_row(key);
      has_made_rows = has_made_rows || number != 0;
    }
  }
  const auto start_some = [&](std::size_t task) { update_new(results_[task].missing, change); };
  if (has_made_rows) threads.run(tasks, std::cref(start_some));
}

void TableShard::update_existing(std::span<const SparseRows> lists, KeyRange keys,
                                 const UpdateOp& change, TaskResult& result) const {
  auto& [parts, merger, unknown, places, found, updates, updated, full_rows] = scratch();
  parts.clear();
  for (const SparseRows& list : lists) parts.push_back(list.slice(keys, width_));
  const bool assigns = std::holds_alternative<kernels::AssignRule>(change.rule);
  const SparseRows rows = merger.merge(parts, width_, assigns ? Merge::last : Merge::sum);

  updates.resize(rows.keys.size());
  updated.resize(rows.keys.size());
  unknown.clear();
  places.clear();
  result.unlogged.clear();
  std::size_t count = 0;
  const auto add_update = [&, &keys_of_updates = updated, &list = updates](
                              Key key, std::uint32_t number, const float* values) {
    if (rows_.changes.lacks(number)) result.unlogged.emplace_back(key, number);
    keys_of_updates[count] = key;
    list[count++] = {pool_.at(number), values};
  };
  for (std::size_t i = 0; i < rows.keys.size(); ++i) {
    if (keeps_numbers_ && pool_.has(rows.notes[i].number)) {
      add_update(rows.keys[i], rows.notes[i].number, &rows.values[i * width_]);
    } else {
      unknown.push_back(rows.keys[i]);
      places.push_back(i);
    }
  }

  found.resize(unknown.size());
  rows_.index.find_all(unknown, found.data());
  MissingRows& missing = result.missing;
  missing.entries.clear();
  missing.values.clear();
  for (std::size_t i = 0; i < found.size(); ++i) {
    const float* const values = &rows.values[places[i] * width_];
    if (is_live(*found[i])) {
      // Now, so that making room for new rows does not evict it.
      if (retention_.evicts()) found[i]->step = open_step();
      add_update(unknown[i], found[i]->value, values);
    } else {
      missing.entries.push_back({unknown[i], rows.notes[places[i]].occurrences});
      missing.values.insert(missing.values.end(), values, values + width_);
    }
  }
  apply(change, {updates.data(), count}, updated);
}

void TableShard::update_new(const MissingRows& missing, const UpdateOp& change) const {
  Scratch& own = scratch();
  own.updates.clear();
  own.updated.clear();
  for (std::size_t i = 0; i < missing.entries.size(); ++i) {
    const auto [key, occurrences, number] = missing.entries[i];
    if (number == 0) continue;
    float* const row = pool_.at(number);
    initialize_row(key, row);
    own.updates.push_back({row, &missing.values[i * width_]});
    own.updated.push_back(key);
  }
  apply(change, own.updates, own.updated);
}

void TableShard::apply(const UpdateOp& change, std::span<const kernels::RowUpdate> updates,
                       std::span<const Key> keys) const {
  const auto apply_to = [&](std::span<const kernels::RowUpdate> rows) {
    kernels::apply_rows(change.rule, rowwise_, change.scale, change.limit, rows, width_);
  };
  if (!codec_.is_packed()) return apply_to(updates);

  const bool assigns = std::holds_alternative<kernels::AssignRule>(change.rule);
  const std::uint64_t of_step = stream_of(~stream_, change.step);
  std::vector<float>& full = scratch().full_rows;
  full.resize(kRowsAhead * codec_.full_floats());
  std::array<kernels::RowUpdate, kRowsAhead> unpacked;
  for (std::size_t first = 0; first < updates.size(); first += kRowsAhead) {
    const std::size_t count = std::min(kRowsAhead, updates.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      if (first + i + kRowsAhead < updates.size())
        __builtin_prefetch(updates[first + i + kRowsAhead].row);
      unpacked[i] = {&full[i * codec_.full_floats()], updates[first + i].gradient};
      codec_.unpack(updates[first + i].row, unpacked[i].row);
    }
    apply_to(std::span(unpacked).first(count));
    for (std::size_t i = 0; i < count; ++i) {
      codec_.pack(unpacked[i].row, updates[first + i].row,
                  assigns ? std::nullopt : std::optional(stream_of(of_step, keys[first + i])));
    }
  }
}

void TableShard::initialize_row(Key key, float* row) const {
  float* values = row;
  if (codec_.is_packed()) {
    std::vector<float>& full = scratch().full_rows;
    full.resize(width_);
    values = full.data();
  }
  initialize(init_, stream_of(stream_, key), 0, {values, width_});
  if (codec_.is_packed()) codec_.pack_values(values, row);
  std::ranges::copy(first_state_, row + codec_.value_floats());
}

void TableShard::write_initial_values(Key key, float* values) const {
  initialize(init_, stream_of(stream_, key), 0, {values, width_});
  if (!codec_.is_packed()) return;
  std::vector<float>& stored = scratch().full_rows;
  stored.resize(codec_.value_floats());
  codec_.pack_values(values, stored.data());
  codec_.unpack_values(stored.data(), values);
}

std::optional<Key> TableShard::list(Key from, std::size_t most, std::vector<Key>& keys) const {
  const std::size_t leaf = rows_.index.leaf_of(from);
  keys.clear();
  for (const Slot& slot : rows_.index.slots_of(leaf)) {
    if (is_live(slot) && slot.key >= from) keys.push_back(slot.key);
  }
  UniqueKeys sorted;
  sorted.assign(keys);
  std::ranges::copy(sorted.keys(), keys.begin());
  std::optional<Key> next;
  if (keys.size() > most) {
    next = keys[most];
    keys.resize(most);
  } else if (leaf + 1 < rows_.index.leaves()) {
    next = rows_.index.range_of(leaf + 1).first;
  }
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
