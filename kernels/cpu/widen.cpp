#include "kernels/cpu/widen.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/random.h"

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

// These two take 16 random bits.
std::uint16_t to_bfloat16(float value, std::uint32_t noise) {
  return static_cast<std::uint16_t>((std::bit_cast<std::uint32_t>(value) + noise) >> 16U);
}

std::uint16_t to_float16(float value, std::uint32_t noise) {
  const float magnitude = std::abs(value);
  const std::uint32_t bits =
      magnitude < 0x1p-14F
          ? (static_cast<std::uint32_t>(magnitude * 0x1p40F) + noise) >> 16U
          : (std::bit_cast<std::uint32_t>(magnitude) - ((127U - 15U) << 23U) + (noise >> 3U)) >>
                13U;
  return static_cast<std::uint16_t>(bits | (std::bit_cast<std::uint32_t>(value) >> 16U & 0x8000U));
}

}  // namespace

void round_to(Format format, std::span<const float> values, std::optional<std::uint64_t> stream,
              std::uint16_t* out) {
  const bool is_half = format == Format::float16;
  const float largest = is_half ? from_float16(0x7BFF) : from_bfloat16(0x7F7F);
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < values.size(); ++i, bits >>= 16U) {
    const float value = std::clamp(values[i], -largest, largest);
    if (!stream) {
      out[i] = is_half ? to_float16(value) : to_bfloat16(value);
      continue;
    }
    if (i % 4 == 0) bits = draw(*stream, i / 4);
    const auto noise = static_cast<std::uint16_t>(bits);
    out[i] = is_half ? to_float16(value, noise) : to_bfloat16(value, noise);
  }
}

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
