#include "data/shuffle.h"

#include <bit>
#include <utility>

#include "data/random.h"

namespace shardwell::data {

Shuffle::Shuffle(std::uint64_t size, std::uint64_t seed)
    : size_(size), seed_(seed), half_bits_(static_cast<unsigned>(std::bit_width(size) + 1) / 2) {}

// A Feistel network permutes the next power of four. Following it until it lands below the size
// again gives a permutation of the size.
std::uint64_t Shuffle::at(std::uint64_t position) const {
  constexpr unsigned kRounds = 4;
  const std::uint64_t key = random_bits(seed_, position / size_);
  const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
  std::uint64_t item = position % size_;
  do {
    std::uint64_t left = item >> half_bits_;
    std::uint64_t right = item & mask;
    for (unsigned round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (random_bits(key, right * kRounds + round) & mask));
    }
    item = left << half_bits_ | right;
  } while (item >= size_);
  return item;
}

}  // namespace shardwell::data
