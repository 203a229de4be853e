#pragma once

#include <cstdint>
#include <span>

#include "kernels/format.h"

namespace shardwell::kernels {

/// Converts as many 16-bit floats as `out` has room for. The conversion is exact.
void widen(Format format, const std::uint16_t* values, std::span<float> out);

}  // namespace shardwell::kernels
