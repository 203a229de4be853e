#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/schema.h"

// All that is learnt from the training data about turning rows into a model's inputs, and its
// outputs into labels. A model file stores it, as docs/model.md describes.

namespace shardwell::data {

/// How one number becomes an input.
struct FeatureScale {
  static constexpr float kLimit = 10;

  float center = 0;
  float unit = 0;  ///< Above 0 for a heavy tail, which is compressed from about here on.
  float mean = 0;
  float deviation = 1;
  bool flags_missing = false;  ///< Whether a further input says that the number was missing.

  /// The difference is taken before a double is rounded.
  template <std::floating_point Number>
  [[nodiscard]] float tamed(Number number) const {
    const auto offset = static_cast<float>(number - static_cast<Number>(center));
    return unit > 0 ? std::copysign(std::log1p(std::min(std::abs(offset) / unit, 1e30F)), offset)
                    : offset;
  }
  template <std::floating_point Number>
  [[nodiscard]] float operator()(Number number) const {
    return std::isnan(number) ? 0 : std::clamp((tamed(number) - mean) / deviation, -kLimit, kLimit);
  }
};

enum class TaskKind : std::uint8_t { binary, multiclass, regression };

struct LabelEncoding {
  TaskKind task = TaskKind::multiclass;
  std::vector<std::string> classes{};  ///< Of a binary job, the positive one is the second.
  double mean = 0;                     ///< A regression learns (label - mean) / deviation.
  double deviation = 1;

  [[nodiscard]] std::size_t outputs() const {
    return task == TaskKind::multiclass ? classes.size() : 1;
  }
};

struct FeatureEncoding {
  Schema schema;
  std::vector<FeatureScale> scales{};    ///< One for each number column, or dense index.
  std::vector<std::uint64_t> indices{};  ///< LIBSVM: those that are dense, ascending.
  LabelEncoding target{};

  /// The dense inputs of a sample.
  [[nodiscard]] std::size_t width() const {
    return scales.size() +
           static_cast<std::size_t>(std::ranges::count(scales, true, &FeatureScale::flags_missing));
  }
  /// How many ids or bags of ids a sample has. All of a LIBSVM row's are one bag.
  [[nodiscard]] std::size_t fields() const {
    return schema.format == FileFormat::libsvm
               ? 1
               : schema.total(&Column::ids) + schema.total(&Column::bags);
  }
};

[[nodiscard]] std::string to_json(const FeatureEncoding& encoding);
/// Throws a `std::exception` that says what is wrong with the text.
[[nodiscard]] FeatureEncoding encoding_from_json(std::string_view text);

}  // namespace shardwell::data
