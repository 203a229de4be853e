#include "data/sampling/resampler.h"

#include <algorithm>
#include <cmath>

#include "data/sampling/random.h"
#include "shardwell/error.h"

namespace shardwell::data {

Resampler::Resampler(const Dataset& data, double share, std::uint64_t seed,
                     const std::optional<std::filesystem::path>& cache)
    : scratch_(cache, random_token()), share_(share) {
  std::uint64_t positives = 0;
  for (std::uint64_t row = 0; row < data.rows(); ++row) positives += data.label(row) == 1 ? 1U : 0U;
  const std::uint64_t negatives = data.rows() - positives;
  if (positives == 0 || negatives == 0) {
    throw Error(ErrorCategory::input,
                "--resample: the validation split left only one class to train on");
  }
  logit_offset_ = std::log(static_cast<double>(positives) / static_cast<double>(negatives) *
                           (1 - share) / share);
  positives_are_rare_ = positives <= negatives;

  const std::filesystem::path path = scratch_.folder() / "rare rows";
  OutputFile file(path);
  for (std::uint64_t row = 0; row < data.rows(); ++row) {
    if ((data.label(row) == 1) == positives_are_rare_)
      file.write(std::as_bytes(std::span(&row, 1)));
  }
  file.commit(Durability::scratch);
  rare_rows_ = MappedFile(path);
  scratch_.clear_early();
  rare_order_.emplace(std::min(positives, negatives), random_bits(seed, 0));
  common_order_.emplace(std::max(positives, negatives), random_bits(seed, 1));
}

std::uint64_t Resampler::at(std::uint64_t position) const {
  const auto positives_before = [this](std::uint64_t end) {
    return static_cast<std::uint64_t>(static_cast<double>(end) * share_);
  };
  const std::uint64_t before = positives_before(position);
  const bool is_positive = positives_before(position + 1) > before;
  const std::uint64_t turn = is_positive ? before : position - before;
  return is_positive == positives_are_rare_ ? rare_rows_.as<std::uint64_t>()[rare_order_->at(turn)]
                                            : common_row(common_order_->at(turn));
}

// Before rare row number i come rare[i] - i common ones.
std::uint64_t Resampler::common_row(std::uint64_t index) const {
  const auto rare = rare_rows_.as<std::uint64_t>();
  const auto after = std::ranges::partition_point(rare, [&](const std::uint64_t& row) {
    return row - static_cast<std::uint64_t>(&row - rare.data()) <= index;
  });
  return index + static_cast<std::uint64_t>(after - rare.begin());
}

}  // namespace shardwell::data
