#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/cache/parsed_text.h"
#include "data/dataset.h"
#include "data/features/feature_encoder.h"

namespace shardwell::data {

/// Parsed text, scaled and labelled as it is read.
class TextDataset final : public Dataset {
 public:
  /// Throws an input error for a label that the target does not know.
  TextDataset(std::unique_ptr<const ParsedText> text, const LabelEncoding& target);

  /// Must come before `gather`. Weights are divided by `mean_weight`.
  void set_encoding(const FeatureEncoding& encoding, double mean_weight);

  /// The row as it was parsed, without its label. It lasts until the next call.
  [[nodiscard]] const Row& raw(std::uint64_t row);
  /// A regression's label as it was parsed.
  [[nodiscard]] double raw_label(std::uint64_t row) const;
  [[nodiscard]] const LabelEncoding& target() const { return target_; }

  [[nodiscard]] std::uint64_t rows() const override { return text_->rows(); }
  [[nodiscard]] float label(std::uint64_t row) const override {
    return label_at(text_->locate(row));
  }
  [[nodiscard]] std::uint64_t digest() const override { return text_->digest().value; }
  void gather(std::span<const std::uint64_t> rows, Batch& batch) override;

 private:
  [[nodiscard]] float label_at(ParsedText::RowLocation place) const;

  std::unique_ptr<const ParsedText> text_;
  LabelEncoding target_;
  std::vector<std::vector<float>> classes_;  // By piece and spelling.
  std::optional<FeatureEncoder> encoder_;
  std::optional<double> mean_weight_;  // Unset without weights.
  std::vector<ParsedText::RowLocation> places_;
  Row row_;
};

}  // namespace shardwell::data
