#include "data/sampling/validation_split.h"

#include <fmt/format.h>

#include <cmath>

#include "data/sampling/random.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

class Subset final : public Dataset {
 public:
  using RowOf = std::uint64_t (ValidationSplit::*)(std::uint64_t) const;

  Subset(std::shared_ptr<Dataset> whole, ValidationSplit split, RowOf row_of, std::uint64_t rows)
      : whole_(std::move(whole)), split_(split), row_of_(row_of), rows_(rows) {}

  [[nodiscard]] std::uint64_t rows() const override { return rows_; }
  [[nodiscard]] std::uint64_t source_row(std::uint64_t row) const override {
    return (split_.*row_of_)(row);
  }
  [[nodiscard]] float label(std::uint64_t row) const override {
    return whole_->label(source_row(row));
  }
  [[nodiscard]] std::uint64_t digest() const override { return whole_->digest(); }

  void gather(std::span<const std::uint64_t> rows, Batch& batch) override {
    chosen_.clear();
    for (const std::uint64_t row : rows) chosen_.push_back(source_row(row));
    whole_->gather(chosen_, batch);
  }

 private:
  std::shared_ptr<Dataset> whole_;
  ValidationSplit split_;
  RowOf row_of_;
  std::uint64_t rows_;
  std::vector<std::uint64_t> chosen_;
};

}  // namespace

std::uint64_t ValidationSplit::held_row(std::uint64_t index) const {
  constexpr std::uint64_t kPurpose = 1;  // Sets these bits apart from others of the same seed.
  const auto begin = static_cast<std::uint64_t>(__uint128_t{index} * rows_ / held_);
  const auto end = static_cast<std::uint64_t>(__uint128_t{index + 1} * rows_ / held_);
  return begin + random_bits(seed_, kPurpose, index, rows_) % (end - begin);
}

// Before run k come k held rows and floor(k * kept / held) kept ones.
std::uint64_t ValidationSplit::kept_row(std::uint64_t index) const {
  const auto run =
      static_cast<std::uint64_t>((__uint128_t{index + 1} * held_ - 1) / (rows_ - held_));
  return index + run + (index + run >= held_row(run) ? 1 : 0);
}

std::pair<std::shared_ptr<Dataset>, std::shared_ptr<Dataset>> split(
    const std::shared_ptr<Dataset>& whole, double share, std::uint64_t seed) {
  const std::uint64_t rows = whole->rows();
  const auto held = static_cast<std::uint64_t>(std::llround(share * static_cast<double>(rows)));
  if (held == 0 || held >= rows) {
    throw Error(ErrorCategory::usage,
                fmt::format("--validation-split: {} of {} rows leaves none to {}", share, rows,
                            held == 0 ? "validate on" : "train on"));
  }
  const ValidationSplit rule(rows, held, seed);
  return {std::make_shared<Subset>(whole, rule, &ValidationSplit::kept_row, rows - held),
          std::make_shared<Subset>(whole, rule, &ValidationSplit::held_row, held)};
}

}  // namespace shardwell::data
