#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/format.h"

namespace shardwell::kernels {

/// Converts as many 16-bit floats as `out` has room for. The conversion is exact.
void widen(Format format, const std::uint16_t* values, std::span<float> out);

/// The other way, to the nearest. The values are finite, and after `scale` within the format's
/// range.
void narrow(Format format, std::span<const float> values, float scale, std::uint16_t* out);

/// Rounds finite values to 16 bits, and saturates those that are too large. Given a random stream,
/// it rounds up or down with odds that make the expected result exact, and else to the nearest.
void round_to(Format format, std::span<const float> values, std::optional<std::uint64_t> stream,
              std::uint16_t* out);

}  // namespace shardwell::kernels
