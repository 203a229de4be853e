#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/encoding.h"
#include "data/row.h"

namespace shardwell::data {

/// Reads training row number `index` of a random order.
using SampleRow = std::function<const Row&(std::uint64_t index)>;

/// Standardises these values, after compressing their tails if those are heavy.
[[nodiscard]] Scale fit_scale(std::vector<double> values);

/// What to take from such numbers before they are rounded to floats: their median if they lie far
/// from 0 and near each other, as timestamps do, and else 0. None is NaN.
[[nodiscard]] double origin_for(std::vector<double> values);

/// Moves the origins of columns whose numbers have lost their differences all the same, since the
/// start of the file did not show them. If it returns true, parse the data again.
[[nodiscard]] bool move_origins(Schema& schema, std::uint64_t rows, const SampleRow& sample);

/// Sets the scales and the dense indices from a bounded sample of the `rows` training rows.
void fit_scales(Encoding& encoding, std::uint64_t rows, const SampleRow& sample);

}  // namespace shardwell::data
