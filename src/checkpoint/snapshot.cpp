#include "checkpoint/snapshot.h"

#include <algorithm>

namespace shardwell::checkpoint {
namespace {

std::uint64_t room_of(const store::MemoryRange& array) { return store::round_up(array.bytes, 64); }

}  // namespace

std::uint64_t Snapshot::bytes_for(std::span<store::ShardImage> shards) {
  std::uint64_t bytes = 0;
  for (store::ShardImage& shard : shards)
    store::for_each_array(shard, [&](const auto& array) { bytes += room_of(array); });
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
    store::for_each_array(shard, [&](store::MemoryRange& array) {
      threads.run(store::divide_up(array.bytes, kTask), [&](std::size_t task) {
        array.read(task * kTask,
                   {copy + task * kTask, std::min(kTask, array.bytes - task * kTask)});
      });
      array = {copy, array.bytes};
      copy += room_of(array);
    });
  }
}

}  // namespace shardwell::checkpoint
