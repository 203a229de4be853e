#include "checkpoint/snapshot.h"

#include <algorithm>

namespace shardwell::checkpoint {
namespace {

std::uint64_t room_of(std::uint64_t bytes) { return store::round_up(bytes, 64); }

/// Null for a shard that is copied whole.
store::TableImage* changed_table(store::ShardImage& shard) {
  auto* const table = std::get_if<store::TableImage>(&shard);
  return table != nullptr && !table->is_complete ? table : nullptr;
}

std::uint64_t written_bytes(const store::TableImage& table) {
  return table.numbers.written.size() * table.codec.stored_floats() * sizeof(float);
}

/// Copies the rows that were written side by side, and numbers them anew.
void gather(store::TableImage& table, std::byte* copy, store::TaskRunner& threads) {
  constexpr std::size_t kRowsInTask = 8192;
  constexpr std::size_t kAhead = 16;
  std::vector<store::IndexSlot>& slots = table.numbers.written;
  const std::size_t floats = table.codec.stored_floats();
  threads.run(store::divide_up(slots.size(), kRowsInTask), [&](std::size_t task) {
    const std::size_t end = std::min(slots.size(), (task + 1) * kRowsInTask);
    for (std::size_t i = task * kRowsInTask; i < end; ++i) {
      if (i + kAhead < end) __builtin_prefetch(table.row(slots[i + kAhead].value));
      std::copy_n(table.row(slots[i].value), floats, reinterpret_cast<float*>(copy) + i * floats);
      slots[i].value = static_cast<std::uint32_t>(i + 1);
    }
  });
  table.rows = {copy, written_bytes(table)};
}

}  // namespace

std::uint64_t Snapshot::bytes_for(std::span<store::ShardImage> shards) {
  std::uint64_t bytes = 0;
  for (store::ShardImage& shard : shards) {
    if (const store::TableImage* const table = changed_table(shard)) {
      bytes += room_of(written_bytes(*table));
    } else {
      store::for_each_array(shard, [&](const auto& array) { bytes += room_of(array.bytes); });
    }
  }
  return bytes;
}

void Snapshot::reserve(std::uint64_t bytes) {
  constexpr std::uint64_t kPage = 4096;
  memory_.grow(bytes);
  for (std::uint64_t at = backed_; at < bytes; at += kPage) memory_.data()[at] = {};
  backed_ = std::max(backed_, bytes);
}

void Snapshot::take(std::span<store::ShardImage> shards, store::TaskRunner& threads) {
  // Long enough for memcpy to use non-temporal stores.
  constexpr std::uint64_t kTask = std::uint64_t{128} << 20U;
  backed_ = std::max(backed_, bytes_for(shards));
  memory_.grow(backed_);
  std::byte* copy = memory_.data();
  for (store::ShardImage& shard : shards) {
    if (store::TableImage* const table = changed_table(shard)) {
      gather(*table, copy, threads);
      copy += room_of(table->rows.bytes);
      continue;
    }
    store::for_each_array(shard, [&](store::MemoryRange& array) {
      threads.run(store::divide_up(array.bytes, kTask), [&](std::size_t task) {
        array.read(task * kTask,
                   {copy + task * kTask, std::min(kTask, array.bytes - task * kTask)});
      });
      array = {copy, array.bytes};
      copy += room_of(array.bytes);
    });
  }
}

}  // namespace shardwell::checkpoint
