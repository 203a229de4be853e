#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace shardwell::data {

/// An array in the IDX format of MNIST and its kin: a list of items of one shape.
class IdxFile {
 public:
  /// Reads a plain or gzip file whole. Throws an input error that says what is wrong with it.
  explicit IdxFile(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t items() const { return items_; }
  /// The number of values in each item.
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] bool holds_bytes() const;
  /// A hash of all values.
  [[nodiscard]] std::uint64_t digest() const;

  /// Writes an item's values, each divided by `divisor`.
  void read(std::uint64_t item, float divisor, std::span<float> values) const;

  /// Starts bringing an item into the cache.
  void prefetch(std::uint64_t item) const;

 private:
  std::uint8_t type_ = 0;
  std::uint64_t items_ = 0;
  std::size_t width_ = 1;
  std::size_t item_bytes_ = 0;
  std::vector<std::byte> data_;  // Big-endian, as in the file.
};

}  // namespace shardwell::data
