#include "kernels/cpu/widen.h"

#include <algorithm>
#include <bit>

namespace shardwell::kernels {
namespace {

float from_bfloat16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); }

// No denormal float32 appears on the way, so it does not matter whether the thread flushes them.
float from_float16(std::uint32_t bits) {
  constexpr std::uint32_t kSmallestNormal = 0x0400;
  constexpr std::uint32_t kInfinity = 0x7C00;
  const std::uint32_t magnitude = bits & 0x7FFFU;
  const std::uint32_t rebias = magnitude < kInfinity ? 127 - 15 : 255 - 31;
  const std::uint32_t wide =
      magnitude < kSmallestNormal
          ? std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F)
          : (magnitude << 13U) + (rebias << 23U);
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16U);
}

}  // namespace

void widen(Format format, const std::uint16_t* values, std::span<float> out) {
  if (format == Format::float16) {
    std::transform(values, values + out.size(), out.begin(), from_float16);
  } else {
    std::transform(values, values + out.size(), out.begin(), from_bfloat16);
  }
}

}  // namespace shardwell::kernels
