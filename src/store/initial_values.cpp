#include "store/initial_values.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "store/exact_math.h"
#include "store/overloaded.h"

namespace shardwell::store {
namespace {

/// Two independent numbers, uniform in the open interval (0, 1).
struct Draw {
  double u;
  double v;
};

Draw draw(std::uint64_t stream, std::uint64_t position) {
  const std::uint64_t bits = XXH3_64bits_withSeed(&position, sizeof position, stream);
  const auto unit = [](std::uint64_t half) { return (static_cast<double>(half) + 0.5) * 0x1p-32; };
  return {unit(bits >> 32U), unit(bits & 0xFFFFFFFFU)};
}

}  // namespace

std::uint64_t stream_of(std::uint64_t seed, std::string_view name) {
  return XXH3_64bits_withSeed(name.data(), name.size(), seed);
}

void initialize(const InitRule& rule, std::uint64_t stream, std::uint64_t first,
                std::span<float> values) {
  const auto generate = [&](auto value_of) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(value_of(draw(stream, first + i)));
    }
  };
  std::visit(Overloaded{
                 [&](const Constant& c) { std::ranges::fill(values, static_cast<float>(c.value)); },
                 [&](const Supplied& /*later*/) { std::ranges::fill(values, 0.0F); },
                 [&](const Uniform& range) {
                   generate([&](Draw d) { return range.low + (range.high - range.low) * d.u; });
                 },
                 [&](const Normal& normal) {  // Box and Muller's transform.
                   generate([&](Draw d) {
                     return normal.mean +
                            normal.stddev * std::sqrt(-2 * logarithm(d.u)) * cos_pi(d.v);
                   });
                 },
             },
             rule);
}

}  // namespace shardwell::store
