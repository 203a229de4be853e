#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

// How tensors are sharded. A tensor is cut into blocks by its size alone. Each ps holds one run of
// adjacent blocks, its shard. A shard is transferred and updated in chunks of whole blocks.

namespace shardwell::store {

/// 256 KiB: large enough to fill a network link, small enough to stay in the L2 cache.
inline constexpr std::uint64_t kChunkElements = std::uint64_t{1} << 16U;

/// The elements [begin, end) of a tensor.
struct ElementRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
};

[[nodiscard]] constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t by) {
  return (value + by - 1) / by;
}

[[nodiscard]] constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t to) {
  return divide_up(value, to) * to;
}

/// Returns the block size of a tensor of `size` elements. Its last block may be shorter.
[[nodiscard]] std::uint64_t block_elements(std::uint64_t size);

/// Which ps holds which elements: ps p has [bounds[p], bounds[p + 1]), which may be empty.
struct Placement {
  std::vector<std::uint64_t> bounds;

  [[nodiscard]] ElementRange shard(std::size_t ps) const {
    return {bounds.at(ps), bounds.at(ps + 1)};
  }
  /// The size of the largest shard.
  [[nodiscard]] std::uint64_t widest() const;
};

/// Divides a tensor's blocks evenly. The remainder goes to the ps ranks with the least `load`,
/// which then grows by `cost` for each element.
[[nodiscard]] Placement place(std::uint64_t size, std::uint64_t cost,
                              std::span<std::uint64_t> load);

/// Gives each ps in turn the same number of blocks until they run out, as a reduce-scatter needs.
[[nodiscard]] Placement place_in_equal_runs(std::uint64_t size, std::size_t ps_count);

/// The chunks of one shard, and its memory layout: a seqlock version for each chunk, then the
/// values.
class ShardLayout {
 public:
  ShardLayout(const Placement& placement, std::size_t ps)
      : range_(placement.shard(ps)),
        whole_(placement.bounds.back()),
        block_(block_elements(whole_)),
        chunk_(kChunkElements / block_ * block_) {}

  [[nodiscard]] ElementRange range() const { return range_; }
  /// The size of the tensor.
  [[nodiscard]] std::uint64_t whole() const { return whole_; }
  [[nodiscard]] std::uint64_t block() const { return block_; }
  [[nodiscard]] std::uint64_t blocks() const { return divide_up(range_.size(), block_); }
  [[nodiscard]] std::uint64_t chunks() const { return divide_up(range_.size(), chunk_); }

  [[nodiscard]] ElementRange chunk(std::uint64_t index) const {
    const std::uint64_t begin = range_.begin + index * chunk_;
    return {begin, std::min(range_.end, begin + chunk_)};
  }

  /// Byte offsets from the start of the shard's memory.
  [[nodiscard]] static std::uint64_t version_offset(std::uint64_t chunk) {
    return chunk * sizeof(std::uint64_t);
  }
  [[nodiscard]] std::uint64_t value_offset(std::uint64_t element) const {
    return round_up(version_offset(chunks()), 64) + (element - range_.begin) * sizeof(float);
  }
  [[nodiscard]] std::uint64_t bytes() const { return value_offset(range_.end); }

 private:
  ElementRange range_;
  std::uint64_t whole_;
  std::uint64_t block_;
  std::uint64_t chunk_;
};

}  // namespace shardwell::store
