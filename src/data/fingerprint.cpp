#include "data/fingerprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <array>

#include "data/text_dataset.h"

namespace shardwell::data {
namespace {

/// As version 1 had it, which rounded a regression's label before it was centred.
float rounded_label(const TextDataset& text, std::uint64_t row) {
  const LabelEncoding& target = text.target();
  if (target.task != TaskKind::regression) return text.label(row);
  const double rounded = static_cast<float>(text.raw_label(row));
  return static_cast<float>((rounded - target.mean) / target.deviation);
}

class Digest {
 public:
  /// Starts with the flags that decide what the rows mean.
  explicit Digest(const DataOptions& choices) {
    const auto of = [&](ColumnKind kind) {
      std::vector<std::string> lists;
      for (const ColumnChoice& choice : choices.columns) {
        if (choice.kind == kind) lists.push_back(choice.columns);
      }
      return fmt::to_string(fmt::join(lists, ","));
    };
    using enum ColumnKind;
    add(fmt::format("{}|{}|{}|{}|{}|{}|{}|{}{}{}{}", of(label), of(weight), of(category),
                    of(number), of(ignored), choices.positive.value_or(""),
                    static_cast<int>(choices.task), choices.validation_split, of(time), of(list),
                    of(text)));
  }

  template <class Container>
  void add(const Container& values) {
    const auto bytes = std::as_bytes(std::span(values));
    value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
    bytes_ += bytes.size();
  }

  /// Takes runs of rows at even distances.
  void add_sample(Dataset& whole) {
    constexpr std::uint64_t kRuns = 64;
    constexpr std::uint64_t kRunBytes = 500'000;
    add(std::array{whole.rows()});
    for (std::uint64_t run = 0; run < kRuns; ++run) {
      const std::uint64_t full = bytes_ + kRunBytes;
      const std::uint64_t end = whole.rows() * (run + 1) / kRuns;
      for (std::uint64_t row = whole.rows() * run / kRuns; row < end && bytes_ < full; ++row)
        add_row(whole, row);
    }
  }

  [[nodiscard]] std::uint64_t value() const { return value_; }

 private:
  // Text is taken unscaled, since scaling may round differently on another machine.
  void add_row(Dataset& whole, std::uint64_t row) {
    if (auto* const text = dynamic_cast<TextDataset*>(&whole)) {
      const Row& raw = text->raw(row);
      add(raw.numbers);
      add(raw.ids);
      add(std::vector<float>(raw.values.begin(), raw.values.end()));
      add(std::array{static_cast<float>(raw.weight), rounded_label(*text, row)});
    } else {
      whole.gather(std::array{row}, batch_);
      add(batch_.features);
      add(batch_.labels);
    }
  }

  std::uint64_t value_ = 0;
  std::uint64_t bytes_ = 0;
  Batch batch_;
};

}  // namespace

std::uint64_t fingerprint_of(const TrainingData& training_data, const DataOptions& choices) {
  Digest digest(choices);
  for (const auto& whole : training_data.wholes)
    digest.add(std::array{whole->rows(), whole->digest()});
  return digest.value();
}

std::uint64_t sampled_fingerprint_of(const TrainingData& training_data,
                                     const DataOptions& choices) {
  Digest digest(choices);
  for (const auto& whole : training_data.wholes) digest.add_sample(*whole);
  return digest.value();
}

}  // namespace shardwell::data
