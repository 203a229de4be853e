#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "data/cache/parse_cache_dir.h"
#include "data/dataset.h"
#include "data/io/mapped_file.h"
#include "data/sampling/shuffle.h"

namespace shardwell::data {

/// An endless order of a binary job's rows in which positive rows have a given share of every
/// batch. Each class is shuffled in passes of its own.
class Resampler {
 public:
  /// Lists the rarer class in a scratch file. Throws an input error if a class has no rows.
  Resampler(const Dataset& data, double share, std::uint64_t seed,
            const std::optional<std::filesystem::path>& cache);

  [[nodiscard]] std::uint64_t at(std::uint64_t position) const;

  /// Turns a logit that was learnt in this order into one for the classes' real shares.
  [[nodiscard]] double logit_offset() const { return logit_offset_; }

 private:
  [[nodiscard]] std::uint64_t common_row(std::uint64_t index) const;

  ParseCacheDir scratch_;
  double share_;
  double logit_offset_ = 0;
  bool positives_are_rare_ = true;
  MappedFile rare_rows_;  // Ascending.
  std::optional<SampleOrder> rare_order_;
  std::optional<SampleOrder> common_order_;
};

}  // namespace shardwell::data
