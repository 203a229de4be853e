#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "data/dataset.h"

namespace shardwell::data {

/// Holds out one random row from each of `held` equal runs of rows. So the count is exact, rows
/// keep their order, and a file that is sorted by class is split in proportion.
class ValidationSplit {
 public:
  /// 0 < `held` < `rows`
  ValidationSplit(std::uint64_t rows, std::uint64_t held, std::uint64_t seed)
      : rows_(rows), held_(held), seed_(seed) {}

  [[nodiscard]] std::uint64_t held_row(std::uint64_t index) const;
  [[nodiscard]] std::uint64_t kept_row(std::uint64_t index) const;

 private:
  std::uint64_t rows_;
  std::uint64_t held_;
  std::uint64_t seed_;
};

/// The training and the validation part of a data set. Throws a usage error if one would be empty.
[[nodiscard]] std::pair<std::shared_ptr<Dataset>, std::shared_ptr<Dataset>> split(
    const std::shared_ptr<Dataset>& whole, double share, std::uint64_t seed);

}  // namespace shardwell::data
