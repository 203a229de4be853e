#pragma once

#include <cstdint>

namespace shardwell::data {

/// An endless order of `size` items, in passes that each visit every item once and are each
/// shuffled anew. Any position can be looked up, in no memory.
class Shuffle {
 public:
  /// `size` is at least 1.
  Shuffle(std::uint64_t size, std::uint64_t seed);

  [[nodiscard]] std::uint64_t at(std::uint64_t position) const;

 private:
  std::uint64_t size_;
  std::uint64_t seed_;
  unsigned half_bits_;
};

/// A shuffle that keeps data larger than memory off the disk's slow path. It shuffles blocks of a
/// thousand rows, and then the rows within each window of a million. Fewer rows than that are
/// simply shuffled.
class SampleOrder {
 public:
  /// `size` is at least 1.
  SampleOrder(std::uint64_t size, std::uint64_t seed);

  [[nodiscard]] std::uint64_t at(std::uint64_t position) const;

 private:
  std::uint64_t size_;
  std::uint64_t seed_;
  std::uint64_t window_;
};

}  // namespace shardwell::data
