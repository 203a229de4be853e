#include "store/initial_values.h"

#include <xxhash.h>

#include <algorithm>

#include "kernels/cpu/random.h"
#include "store/overloaded.h"

namespace shardwell::store {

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
                     const double unit = kernels::unit(kernels::draw(stream, first + i));
                     values[i] = static_cast<float>(range.low + (range.high - range.low) * unit);
                   }
                 },
                 [&](const Normal& normal) {
                   kernels::draw_normal(static_cast<float>(normal.mean),
                                        static_cast<float>(normal.stddev), stream, first, values);
                 },
             },
             rule);
}

}  // namespace shardwell::store
