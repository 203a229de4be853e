#include "data/shuffle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "data/random.h"

namespace shardwell::data {
namespace {

constexpr std::uint64_t kBlockRows = 1024;
constexpr std::uint64_t kMostWindow = 1024 * kBlockRows;

std::uint64_t divide_up(std::uint64_t value, std::uint64_t by) { return (value + by - 1) / by; }

}  // namespace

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

// Windows are of one size, so that the last is mixed as well as the others.
SampleOrder::SampleOrder(std::uint64_t size, std::uint64_t seed)
    : size_(size),
      seed_(seed),
      window_(divide_up(divide_up(size, divide_up(size, kMostWindow)), kBlockRows) * kBlockRows) {}

std::uint64_t SampleOrder::at(std::uint64_t position) const {
  if (size_ <= window_) return Shuffle(size_, seed_).at(position);
  const std::uint64_t pass = position / size_;
  const std::uint64_t first = position % size_ / window_ * window_;
  const Shuffle within(std::min(window_, size_ - first), random_bits(seed_, pass, first));
  const std::uint64_t place = first + within.at(position % size_ - first);

  const std::uint64_t blocks = size_ / kBlockRows;  // The rows after these stay in the last window.
  if (place >= blocks * kBlockRows) return place;
  return Shuffle(blocks, seed_).at(pass * blocks + place / kBlockRows) * kBlockRows +
         place % kBlockRows;
}

}  // namespace shardwell::data
