#include "kernels/cpu/widen.h"

#include <algorithm>
#include <bit>
#include <cmath>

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

std::uint32_t rounded_off(std::uint32_t bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped;
}

std::uint16_t to_bfloat16(float value) {
  return static_cast<std::uint16_t>(rounded_off(std::bit_cast<std::uint32_t>(value), 16));
}

// Beside 0.5, a float32 has just the steps of a denormal float16, so the addition rounds.
std::uint16_t to_float16(float value) {
  const float magnitude = std::abs(value);
  const std::uint32_t normal =
      rounded_off(std::bit_cast<std::uint32_t>(magnitude) - ((127U - 15U) << 23U), 13);
  const std::uint32_t denormal =
      std::bit_cast<std::uint32_t>(magnitude + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  return static_cast<std::uint16_t>((magnitude < 0x1p-14F ? denormal : normal) |
                                    (std::bit_cast<std::uint32_t>(value) >> 16U & 0x8000U));
}

}  // namespace

void narrow(Format format, std::span<const float> values, float scale, std::uint16_t* out) {
  if (format == Format::float16) {
    std::ranges::transform(values, out, [scale](float value) { return to_float16(value * scale); });
  } else {
    std::ranges::transform(values, out,
                           [scale](float value) { return to_bfloat16(value * scale); });
  }
}

void widen(Format format, const std::uint16_t* values, std::span<float> out) {
  if (format == Format::float16) {
    std::transform(values, values + out.size(), out.begin(), from_float16);
  } else {
    std::transform(values, values + out.size(), out.begin(), from_bfloat16);
  }
}

}  // namespace shardwell::kernels
