#pragma once

#include <xxhash.h>

#include <array>
#include <cstdint>

namespace shardwell::data {

/// Random bits that are a function of their arguments alone, so that no result depends on which
/// worker asks, or when.
template <class... Keys>
[[nodiscard]] std::uint64_t random_bits(std::uint64_t seed, Keys... keys) {
  const std::array<std::uint64_t, sizeof...(Keys)> words{static_cast<std::uint64_t>(keys)...};
  return XXH3_64bits_withSeed(words.data(), sizeof words, seed);
}

}  // namespace shardwell::data
