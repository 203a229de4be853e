#pragma once

#include <cstdint>
#include <span>

#include "store/page_buffer.h"
#include "store/shard_image.h"
#include "store/task_runner.h"

namespace shardwell::checkpoint {

/// Memory for a copy of a ps's shards, from which they are written while training goes on.
class Snapshot {
 public:
  [[nodiscard]] static std::uint64_t bytes_for(std::span<store::ShardImage> shards);

  [[nodiscard]] std::uint64_t capacity() const { return backed_; }
  /// Prefaults this much memory, which takes several times as long as a copy into it.
  void reserve(std::uint64_t bytes);
  void release() { *this = {}; }

  /// Copies the shards, and points the images at the copy.
  void take(std::span<store::ShardImage> shards, store::TaskRunner& threads);

 private:
  store::PageBuffer memory_;
  std::uint64_t backed_ = 0;
};

}  // namespace shardwell::checkpoint
