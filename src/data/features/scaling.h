#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/features/feature_encoding.h"
#include "data/formats/row.h"

// Fits the standardisation of numeric features.

namespace shardwell::data {

/// Reads training row number `index` of a random order.
using SampleRow = std::function<const Row&(std::uint64_t index)>;

/// Standardises these values, after compressing their tails if those are heavy.
[[nodiscard]] FeatureScale fit_scale(std::vector<double> values);

/// Returns the offset to subtract from a column before it is rounded to float: the median if the
/// values are large and close together, as timestamps are, and else 0. REQUIRES: none is NaN.
[[nodiscard]] double origin_for(std::vector<double> values);

/// Moves the origin of each column that has still lost precision, because the start of the file was
/// not typical. Returns true if the data must be parsed again.
[[nodiscard]] bool move_origins(Schema& schema, std::uint64_t rows, const SampleRow& sample);

/// Sets the scales and the dense indices from a bounded sample of the `rows` training rows.
void fit_scales(FeatureEncoding& encoding, std::uint64_t rows, const SampleRow& sample);

}  // namespace shardwell::data
