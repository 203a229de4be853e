#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <span>
#include <vector>

#include "data/batch.h"

// The interface to a data set.

namespace shardwell::data {

/// Starts on a cache line, as a matrix does.
using Floats = std::vector<float, Eigen::aligned_allocator<float>>;

/// Samples that can be read in any order.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::uint64_t rows() const = 0;
  /// A row's number in the data set that this is a part of.
  [[nodiscard]] virtual std::uint64_t source_row(std::uint64_t row) const { return row; }
  [[nodiscard]] virtual float label(std::uint64_t row) const = 0;
  /// A hash of every row of the data set that this is, or is a part of.
  [[nodiscard]] virtual std::uint64_t digest() const = 0;

  /// Replaces the batch with these rows.
  virtual void gather(std::span<const std::uint64_t> rows, Batch& batch) = 0;
};

}  // namespace shardwell::data
