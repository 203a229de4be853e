// Normally distributed initial values. A table draws them for each new row, so they must be fast.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/cpu/random.h"
#include "shardwell/cpu.h"

// Highway compiles this file once per instruction set, and the compiler vectorizes its loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/normal.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwell::kernels::HWY_NAMESPACE {
namespace {

// Box and Muller's transform. The C library's log and cos differ between CPUs, so they are series
// here, without a branch.
HWY_INLINE float gaussian(float u, float v) {
  // log(m * 2^e) = e log 2 + 2 atanh((m - 1) / (m + 1)), with m between 0.71 and 1.41.
  const auto bits = std::bit_cast<std::int32_t>(u);
  const std::int32_t exponent = (bits - std::bit_cast<std::int32_t>(0.70710678F)) >> 23;
  const auto mantissa = std::bit_cast<float>(bits - exponent * (1 << 23));
  const float r = (mantissa - 1) / (mantissa + 1);
  const float r2 = r * r;
  const float log = static_cast<float>(exponent) * std::numbers::ln2_v<float> +
                    2 * r * (1 + r2 * (1.0F / 3 + r2 * (1.0F / 5 + r2 * (1.0F / 7))));
  // cos(pi v) = sin(a)
  const float a = std::numbers::pi_v<float> * (0.5F - v);
  const float a2 = a * a;
  const float tail = 1.0F / 5040 - a2 * (1.0F / 362880 - a2 * (1.0F / 39916800));
  return std::sqrt(-2 * log) * a * (1 - a2 * (1.0F / 6 - a2 * (1.0F / 120 - a2 * tail)));
}

/// `unit`, rounded to float32. Both halves convert exactly, so their sum is the only rounding.
HWY_INLINE float unit_float(std::uint32_t bits) {
  const auto high = static_cast<float>(static_cast<std::int32_t>(bits >> 16U));
  const auto low = static_cast<float>(static_cast<std::int32_t>(bits & 0xFFFFU));
  return high * 0x1p-16F + (low + 0.5F) * 0x1p-32F;
}

}  // namespace

void draw_normal(float mean, float stddev, std::uint64_t stream, std::uint64_t first,
                 std::span<float> values) {
  constexpr std::size_t kRun = 64;
  std::array<std::uint64_t, kRun> bits;  // NOLINT(*-member-init): written before it is read.
  for (std::size_t done = 0; done < values.size(); done += kRun) {
    const std::size_t count = std::min(kRun, values.size() - done);
    for (std::size_t i = 0; i < count; ++i) bits[i] = draw(stream, first + done + i);
    for (std::size_t i = 0; i < count; ++i) {
      values[done + i] =
          mean + stddev * gaussian(unit_float(static_cast<std::uint32_t>(bits[i])),
                                   unit_float(static_cast<std::uint32_t>(bits[i] >> 32U)));
    }
  }
}

}  // namespace shardwell::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwell::kernels {

HWY_EXPORT(draw_normal);

void draw_normal(float mean, float stddev, std::uint64_t stream, std::uint64_t first,
                 std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(draw_normal)(mean, stddev, stream, first, values);
}

}  // namespace shardwell::kernels
#endif
