#include "data/features/feature_encoder.h"

namespace shardwell::data {

FeatureEncoder::FeatureEncoder(const FeatureEncoding& encoding)
    : format_(encoding.schema.format),
      scales_(encoding.scales),
      width_(encoding.width()),
      single_ids_(encoding.schema.total(&Column::ids)) {
  for (std::size_t i = 0; i < scales_.size(); ++i) {
    if (scales_[i].flags_missing) flagged_.push_back(i);
    zeros_.push_back(scales_[i](0.0F));
  }
  for (const std::uint64_t index : encoding.indices) dense_.emplace(index, dense_.size());
}

void FeatureEncoder::append(const Row& row, Batch& batch) const {
  batch.features.resize(++batch.size * width_);
  const std::span<float> inputs = std::span(batch.features).last(width_);
  if (format_ == FileFormat::libsvm) return append_entries(row, inputs, batch);

  for (std::size_t i = 0; i < scales_.size(); ++i) {
    const bool is_pixel =
        format_ == FileFormat::idx && !std::isnan(row.numbers[i]);  // Never clamped.
    inputs[i] = is_pixel ? row.numbers[i] / scales_[i].deviation : scales_[i](row.numbers[i]);
  }
  for (std::size_t i = 0; i < flagged_.size(); ++i) {
    inputs[scales_.size() + i] = std::isnan(row.numbers[flagged_[i]]) ? 1 : 0;
  }
  batch.ids.insert(batch.ids.end(), row.ids.begin(), row.ids.end());
  if (row.bag_sizes.empty()) return;
  // Under this weight a bag's sum is as large as one id's row, whatever its size.
  const auto end_bag = [&](std::size_t size) {
    batch.values.insert(batch.values.end(), size, 1 / std::sqrt(static_cast<float>(size)));
    batch.ends.push_back(batch.values.size());
  };
  for (std::size_t field = 0; field < single_ids_; ++field) end_bag(1);
  std::ranges::for_each(row.bag_sizes, end_bag);
}

// Rare indices have too few values to be standardised, so large values are only compressed.
void FeatureEncoder::append_entries(const Row& row, std::span<float> inputs, Batch& batch) const {
  std::ranges::copy(zeros_, inputs.begin());
  for (std::size_t i = 0; i < row.ids.size(); ++i) {
    if (const auto dense = dense_.find(row.ids[i]); dense != dense_.end()) {
      inputs[dense->second] = scales_[dense->second](row.values[i]);
      continue;
    }
    const auto value = static_cast<float>(row.values[i]);
    batch.ids.push_back(row.ids[i]);
    batch.values.push_back(
        std::abs(value) <= 1 ? value : std::copysign(1 + std::log(std::abs(value)), value));
  }
  batch.ends.push_back(batch.ids.size());
}

}  // namespace shardwell::data
