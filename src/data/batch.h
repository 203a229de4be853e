#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <vector>

namespace shardwell::data {

/// Heap memory that starts on a cache line, as a matrix does.
[[nodiscard]] std::pmr::memory_resource* cache_aligned_memory();

/// Samples, ready for a model.
struct Batch {
  Batch() : Batch(cache_aligned_memory()) {}
  /// `memory` holds the arrays that a GPU would upload, and outlives the batch.
  explicit Batch(std::pmr::memory_resource* memory)
      : features(memory), values(memory), ends(memory) {}

  std::size_t size = 0;
  std::pmr::vector<float> features;  ///< The dense inputs: a row per sample.

  /// Each field of each sample has one id or, if there are `ends`, a bag of ids with a value each.
  std::vector<std::uint64_t> ids;
  std::pmr::vector<float> values;
  std::pmr::vector<std::size_t> ends;

  std::vector<float> labels;   ///< The index of each sample's class, or its standardised value.
  std::vector<float> weights;  ///< Empty if all are 1.

  void clear() {
    size = 0;
    features.clear();
    ids.clear();
    values.clear();
    ends.clear();
    labels.clear();
    weights.clear();
  }
};

}  // namespace shardwell::data
