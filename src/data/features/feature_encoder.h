#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "data/dataset.h"
#include "data/features/feature_encoding.h"
#include "data/formats/row.h"

namespace shardwell::data {

/// Turns rows into a model's inputs, in training and in prediction alike.
class FeatureEncoder {
 public:
  explicit FeatureEncoder(const FeatureEncoding& encoding);

  /// Adds a sample to the batch, without a label or a weight.
  void append(const Row& row, Batch& batch) const;

 private:
  void append_entries(const Row& row, std::span<float> inputs, Batch& batch) const;

  FileFormat format_;
  std::vector<FeatureScale> scales_;
  std::size_t width_;
  std::size_t single_ids_;
  std::vector<std::size_t> flagged_;
  std::unordered_map<std::uint64_t, std::size_t> dense_;  // By LIBSVM index.
  std::vector<float> zeros_;                              // What an absent index becomes.
};

}  // namespace shardwell::data
