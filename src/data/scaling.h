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
[[nodiscard]] Scale fit_scale(std::vector<float> values);

/// Sets the scales and the dense indices from a bounded sample of the `rows` training rows.
void fit_scales(Encoding& encoding, std::uint64_t rows, const SampleRow& sample);

}  // namespace shardwell::data
