#pragma once

#include <cstdint>
#include <vector>

namespace shardwell::data {

/// An endless order of `size` items, in passes that each visit every item once and are each
/// shuffled anew. Any position can be looked up, in no memory.
class Permutation {
 public:
  /// `size` is at least 1.
  Permutation(std::uint64_t size, std::uint64_t seed);

  [[nodiscard]] std::uint64_t at(std::uint64_t position) const;

 private:
  std::uint64_t size_;
  std::uint64_t seed_;
  unsigned half_bits_;
};

/// A shuffle with locality, for data larger than memory. It shuffles blocks of a thousand rows, and
/// then the rows within each window of a million. Smaller data is shuffled fully.
class SampleOrder {
 public:
  /// `size` is at least 1.
  SampleOrder(std::uint64_t size, std::uint64_t seed);

  /// Fastest for positions that follow each other. Not thread-safe.
  [[nodiscard]] std::uint64_t at(std::uint64_t position) const;

 private:
  struct Window {
    std::uint64_t begin = 0;  // Positions.
    std::uint64_t end = 0;
    Permutation within{1, 0};
    std::vector<std::uint64_t> blocks{};  // The first row of each.
  };

  [[nodiscard]] Window window_at(std::uint64_t position) const;

  std::uint64_t size_;
  std::uint64_t seed_;
  std::uint64_t window_;
  mutable Window last_;
};

}  // namespace shardwell::data
