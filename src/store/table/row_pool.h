#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "store/page_buffer.h"

namespace shardwell::store {

/// A pool of equal-sized rows in one array, numbered from 1. Freed rows are reused.
class RowPool {
 public:
  explicit RowPool(std::size_t floats) : floats_(floats) {}

  [[nodiscard]] std::size_t row_bytes() const { return floats_ * sizeof(float); }
  [[nodiscard]] std::uint64_t bytes() const { return made_ * row_bytes(); }
  [[nodiscard]] bool has(std::uint32_t row) const { return row != 0 && row <= made_; }
  [[nodiscard]] bool has_spare() const { return spare_ != 0; }
  [[nodiscard]] bool can_grow() const { return made_ < std::numeric_limits<std::uint32_t>::max(); }

  [[nodiscard]] const std::byte* data() const { return memory_.data(); }

  /// Valid until the next `take`.
  [[nodiscard]] float* at(std::uint32_t row) const {
    return reinterpret_cast<float*>(memory_.data()) + (row - 1) * floats_;
  }

  /// The row is not zeroed.
  [[nodiscard]] std::uint32_t take() {
    if (!has_spare()) {
      memory_.grow(bytes() + row_bytes());
      return ++made_;
    }
    const std::uint32_t row = spare_;
    std::memcpy(&spare_, at(row), sizeof spare_);
    return row;
  }

  /// Takes the page faults of so many new rows now, as far as they fit without moving the array.
  void prefault(std::uint64_t rows) {
    constexpr std::uint64_t kPage = 4096;
    const std::uint64_t end = std::min<std::uint64_t>(bytes() + rows * row_bytes(), memory_.size());
    for (std::uint64_t at = bytes(); at < end; at += kPage) memory_.data()[at] = {};
  }

  void give_back(std::uint32_t row) {
    std::memcpy(at(row), &spare_, sizeof spare_);
    spare_ = row;
  }

 private:
  std::size_t floats_;
  PageBuffer memory_;
  std::uint32_t made_ = 0;
  std::uint32_t spare_ = 0;  // The head of a list that runs through the spare rows.
};

}  // namespace shardwell::store
