#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace shardwell::test {

/// Seeded, and the same with every standard library, whose distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + below(high - low + 1);
  }
  bool one_in(std::uint64_t chances) { return below(chances) == 0; }

  /// Uniform in [-1, 1).
  std::vector<float> floats(std::size_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine_() >> 40U) * 0x1p-23F - 1;
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace shardwell::test
