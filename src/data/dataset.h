#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace shardwell::data {

/// Starts on a cache line, as a matrix does.
using Floats = std::vector<float, Eigen::aligned_allocator<float>>;

/// Samples, ready for a model.
struct Batch {
  std::size_t size = 0;
  Floats features;            ///< A row per sample.
  std::vector<float> labels;  ///< The index of each sample's class.
};

/// Samples that can be read in any order.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  Dataset(Dataset&&) = delete;
  Dataset& operator=(Dataset&&) = delete;
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::uint64_t rows() const = 0;

  /// Replaces the batch with these rows.
  virtual void gather(std::span<const std::uint64_t> rows, Batch& batch) const = 0;
};

}  // namespace shardwell::data
