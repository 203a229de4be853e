#include "data/features/scaling.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace shardwell::data {
namespace {

constexpr std::uint64_t kMostRows = 65'536;
constexpr std::uint64_t kMostValues = 2'000'000;

struct Moments {
  double mean = 0;
  double deviation = 0;
  double kurtosis = 0;
};

Moments moments_of(std::span<const double> values, const FeatureScale& scale) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  for (const double value : values) mean += static_cast<double>(scale.tamed(value));
  mean /= count;
  double second = 0;
  double fourth = 0;
  for (const double value : values) {
    const double square = std::pow(static_cast<double>(scale.tamed(value)) - mean, 2);
    second += square;
    fourth += square * square;
  }
  return {mean, std::sqrt(second / count), second > 0 ? count * fourth / (second * second) : 0};
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The LIBSVM indices that are really columns of numbers: common, and not just 1 when present.
std::vector<std::uint64_t> dense_indices(std::uint64_t rows, const SampleRow& sample) {
  constexpr std::uint64_t kOneIn = 10;
  constexpr std::size_t kMostIndices = 4096;
  struct IndexCounts {
    std::uint64_t count = 0;
    bool varies = false;
  };
  std::unordered_map<std::uint64_t, IndexCounts> rate_samples;
  std::uint64_t seen = 0;
  for (; seen < std::min<std::uint64_t>(rows, 4096) && rate_samples.size() < 200'000; ++seen) {
    const Row& row = sample(seen);
    for (std::size_t i = 0; i < row.ids.size(); ++i) {
      IndexCounts& accumulator = rate_samples[row.ids[i]];
      accumulator = {accumulator.count + 1, accumulator.varies || row.values[i] != 1};
    }
  }
  std::vector<std::uint64_t> indices;
  for (const auto& [index, accumulator] : rate_samples) {
    if (accumulator.varies && accumulator.count * kOneIn >= seen) indices.push_back(index);
  }
  std::ranges::sort(indices);
  indices.resize(std::min(indices.size(), kMostIndices));
  return indices;
}

}  // namespace

FeatureScale fit_scale(std::vector<double> values) {
  constexpr double kHeavyKurtosis = 10;  // A Gaussian has 3, and an exponential 9.
  FeatureScale scale;
  scale.flags_missing = std::erase_if(values, [](double value) { return std::isnan(value); }) > 0;
  if (values.empty()) return scale;
  const double median = median_of(values);
  scale.center = static_cast<float>(median);

  Moments moments = moments_of(values, scale);
  if (moments.kurtosis > kHeavyKurtosis) {
    std::vector<double> offsets;
    for (const double value : values) {
      if (value != median) offsets.push_back(std::abs(value - median));
    }
    // A column of rare ones has a high kurtosis, and no tail.
    const double typical = median_of(offsets);
    if (std::ranges::max(offsets) > 2 * typical) {
      scale.unit = static_cast<float>(typical);
      moments = moments_of(values, scale);
    }
  }
  scale.mean = static_cast<float>(moments.mean);
  if (std::isnormal(static_cast<float>(moments.deviation)))
    scale.deviation = static_cast<float>(moments.deviation);
  return scale;
}

double origin_for(std::vector<double> values) {
  constexpr double kMostSpreads = 1000;  // A float then still has 14 bits for the spread.
  constexpr double kLargeConstant = 1e4;
  if (values.empty()) return 0;
  const double median = median_of(values);
  std::erase(values, median);
  for (double& value : values) value = std::abs(value - median);
  const double least_far = values.empty() ? kLargeConstant : kMostSpreads * median_of(values);
  return std::abs(median) >= least_far ? median : 0;
}

bool move_origins(Schema& schema, std::uint64_t rows, const SampleRow& sample) {
  constexpr std::uint64_t kRows = 1024;
  std::vector<std::vector<double>> columns(schema.total(&Column::numbers));
  for (std::uint64_t r = 0; r < std::min(rows, kRows) && !columns.empty(); ++r) {
    for (std::size_t i = 0; const float number : sample(r).numbers) {
      if (!std::isnan(number)) columns[i].push_back(number);
      ++i;
    }
  }
  bool has_moved = false;
  for (auto values = columns.begin(); Column & column : schema.columns) {
    if (column.numbers() == 0) continue;
    const double shift = origin_for(std::move(*values++));
    column.origin += shift;
    has_moved |= shift != 0;
  }
  return has_moved;
}

void fit_scales(FeatureEncoding& encoding, std::uint64_t rows, const SampleRow& sample) {
  const bool is_libsvm = encoding.schema.format == FileFormat::libsvm;
  if (is_libsvm) encoding.indices = dense_indices(rows, sample);
  const std::vector<std::uint64_t>& indices = encoding.indices;
  const std::size_t count = is_libsvm ? indices.size() : encoding.schema.total(&Column::numbers);
  if (count == 0) return;

  rows = std::min(rows, std::clamp<std::uint64_t>(kMostValues / count, 1024, kMostRows));
  std::vector<std::vector<double>> columns(count, std::vector<double>(rows));
  for (std::uint64_t r = 0; r < rows; ++r) {
    const Row& row = sample(r);
    for (std::size_t i = 0; i < row.numbers.size(); ++i) columns[i][r] = row.numbers[i];
    for (std::size_t i = 0; i < row.values.size(); ++i) {
      const auto found = std::ranges::lower_bound(indices, row.ids[i]);
      if (found == indices.end() || *found != row.ids[i]) continue;
      columns[static_cast<std::size_t>(found - indices.begin())][r] = row.values[i];
    }
  }
  for (auto& column : columns) encoding.scales.push_back(fit_scale(std::move(column)));
}

}  // namespace shardwell::data
