#include "store/initial_values.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "store/overloaded.h"

namespace shardwell::store {
namespace {

/// SplitMix64, which can start anywhere.
std::uint64_t draw(std::uint64_t stream, std::uint64_t position) {
  return row_key(stream + (position + 1) * 0x9E3779B97F4A7C15U);
}

/// Uniform in the open interval (0, 1).
double unit(std::uint64_t bits) {
  return (static_cast<double>(static_cast<std::uint32_t>(bits)) + 0.5) * 0x1p-32;
}

// Box and Muller's transform. The C library's log and cos differ between CPUs, so they are series
// here, without a branch, which also lets the compiler work on several values at once.
float gaussian(float u, float v) {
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

void fill_normal(const Normal& normal, std::uint64_t stream, std::uint64_t first,
                 std::span<float> values) {
  constexpr std::size_t kRun = 16;
  const auto mean = static_cast<float>(normal.mean);
  const auto stddev = static_cast<float>(normal.stddev);
  std::array<float, kRun> u{};
  std::array<float, kRun> v{};
  for (std::size_t done = 0; done < values.size(); done += kRun) {
    const std::size_t count = std::min(kRun, values.size() - done);
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint64_t bits = draw(stream, first + done + i);
      u[i] = static_cast<float>(unit(bits));
      v[i] = static_cast<float>(unit(bits >> 32U));
    }
    for (std::size_t i = 0; i < count; ++i) values[done + i] = mean + stddev * gaussian(u[i], v[i]);
  }
}

}  // namespace

std::uint64_t stream_of(std::uint64_t seed, std::string_view name) {
  return XXH3_64bits_withSeed(name.data(), name.size(), seed);
}

void initialize(const InitRule& rule, std::uint64_t stream, std::uint64_t first,
                std::span<float> values) {
  std::visit(Overloaded{
                 [&](const Constant& c) { std::ranges::fill(values, static_cast<float>(c.value)); },
                 [&](const SuppliedValues& /*later*/) { std::ranges::fill(values, 0.0F); },
                 [&](const Uniform& range) {
                   for (std::size_t i = 0; i < values.size(); ++i) {
                     values[i] = static_cast<float>(range.low + (range.high - range.low) *
                                                                    unit(draw(stream, first + i)));
                   }
                 },
                 [&](const Normal& normal) { fill_normal(normal, stream, first, values); },
             },
             rule);
}

}  // namespace shardwell::store
