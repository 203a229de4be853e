#include "data/features/label_vocabulary.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <cmath>

#include "data/formats/cells.h"
#include "data/formats/row.h"

namespace shardwell::data {

std::uint32_t LabelVocabulary::find(std::string_view label) const {
  for (std::uint32_t i = 0; i < std::min<std::size_t>(4, spellings_.size()); ++i) {
    if (spellings_[i].text == label) return i;
  }
  const auto found = numbers_.find(label);
  return found != numbers_.end() ? found->second : kUnlisted;
}

LabelVocabulary::Entry LabelVocabulary::add(std::string_view label, std::uint64_t line) {
  constexpr std::size_t kMostBytes = 1024;
  if (const std::uint32_t known = is_complete_ ? find(label) : kUnlisted; known != kUnlisted) {
    ++spellings_[known].count;
    return {known, values_[known]};
  }

  const auto refuse = [&](std::string what) { throw BadRow{line, column_, std::move(what)}; };
  // These two are as often classes as gaps.
  if (is_missing(label) && label != "-" && folded(label) != "none")
    refuse("the label is missing, or --label is not the right column");
  const auto value = parse_number(label, decimal_);
  if (value && !(std::abs(*value) <= kLargestNumber)) refuse(in_quotes(label) + " is too large");
  if (value && spellings_.size() >= most_numbers_) is_complete_ = false;
  if (!is_complete_) {
    if (!value) refuse(in_quotes(label) + " is not a number, as a regression's labels are");
    return {kUnlisted, *value};
  }
  if (spellings_.size() == kMaxClasses || label.size() > kMostBytes) {
    throw BadRow{line, column_,
                 fmt::format("a job has up to {} classes, with names of up to {} bytes. Name the "
                             "right column in --label",
                             kMaxClasses, kMostBytes),
                 false};
  }
  const auto number = static_cast<std::uint32_t>(spellings_.size());
  spellings_.push_back({normalised(label), value, line, 1});
  numbers_.emplace(label, number);
  const std::string word = folded(label);
  values_.push_back(value.value_or(static_cast<double>(XXH3_64bits(word.data(), word.size()))));
  return {number, values_.back()};
}

}  // namespace shardwell::data
