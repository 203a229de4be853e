#pragma once

#include <cstdint>
#include <span>

#include "store/crew.h"
#include "store/image.h"
#include "store/pages.h"

namespace shardwell::checkpoint {

/// Memory for a copy of a ps's shards, from which they are written while training goes on.
class Snapshot {
 public:
  [[nodiscard]] static std::uint64_t bytes_for(std::span<store::Image> shards);

  [[nodiscard]] std::uint64_t capacity() const { return backed_; }
  /// Prefaults this much memory, which takes several times as long as a copy into it.
  void reserve(std::uint64_t bytes);
  void release() { *this = {}; }

  /// Copies the shards, and points the images at the copy.
  void take(std::span<store::Image> shards, store::Crew& crew);

 private:
  store::Pages memory_;
  std::uint64_t backed_ = 0;
};

}  // namespace shardwell::checkpoint
