#include "data/text_dataset.h"

#include "data/features/classes.h"

namespace shardwell::data {

TextDataset::TextDataset(std::unique_ptr<const ParsedText> text, const LabelEncoding& target)
    : text_(std::move(text)), target_(target), classes_(map_labels(*text_, target)) {}

void TextDataset::set_encoding(const FeatureEncoding& encoding, double mean_weight) {
  target_ = encoding.target;
  encoder_.emplace(encoding);
  if (encoding.schema.count(ColumnKind::weight) > 0) mean_weight_ = mean_weight;
}

const Row& TextDataset::raw(std::uint64_t row) {
  const auto [piece, index] = text_->locate(row);
  text_->pieces()[piece].part.read(index, row_);
  return row_;
}

double TextDataset::raw_label(std::uint64_t row) const {
  const auto [piece, index] = text_->locate(row);
  return text_->pieces()[piece].part.label(index).value;
}

float TextDataset::label_at(ParsedText::RowLocation place) const {
  const auto [spelling, value] = text_->pieces()[place.piece].part.label(place.index);
  if (target_.task == TaskKind::regression) {
    return static_cast<float>((value - target_.mean) / target_.deviation);
  }
  if (spelling >= classes_[place.piece].size()) damaged_cache();
  return classes_[place.piece][spelling];
}

void TextDataset::gather(std::span<const std::uint64_t> rows, Batch& batch) {
  constexpr std::size_t kAhead = 8;
  const auto pieces = text_->pieces();
  places_.clear();
  for (const std::uint64_t row : rows) places_.push_back(text_->locate(row));
  batch.clear();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size())
      pieces[places_[i + kAhead].piece].part.prefetch(places_[i + kAhead].index);
    pieces[places_[i].piece].part.read(places_[i].index, row_);
    encoder_->append(row_, batch);
    batch.labels.push_back(label_at(places_[i]));
    if (mean_weight_) batch.weights.push_back(static_cast<float>(row_.weight / *mean_weight_));
  }
}

}  // namespace shardwell::data
