#include "data/sampling/shuffle.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "data/sampling/random.h"

namespace shardwell::data {
namespace {

constexpr std::uint64_t kBlockRows = 1024;
constexpr std::uint64_t kMostWindow = 1024 * kBlockRows;

std::uint64_t divide_up(std::uint64_t value, std::uint64_t by) { return (value + by - 1) / by; }

}  // namespace

Permutation::Permutation(std::uint64_t size, std::uint64_t seed)
    : size_(size), seed_(seed), half_bits_(static_cast<unsigned>(std::bit_width(size) + 1) / 2) {}

// A Feistel network permutes the next power of four. Following it until it lands below the size
// again gives a permutation of the size.
std::uint64_t Permutation::at(std::uint64_t position) const {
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
  if (size_ <= window_) return Permutation(size_, seed_).at(position);
  if (position < last_.begin || position >= last_.end) last_ = window_at(position);
  const std::uint64_t place = last_.within.at(position - last_.begin);
  return last_.blocks[place / kBlockRows] + place % kBlockRows;
}

SampleOrder::Window SampleOrder::window_at(std::uint64_t position) const {
  const std::uint64_t pass = position / size_;
  const std::uint64_t first = position % size_ / window_ * window_;
  const std::uint64_t rows = std::min(window_, size_ - first);
  Window window{pass * size_ + first, pass * size_ + first + rows,
                Permutation(rows, random_bits(seed_, pass, first))};
  const std::uint64_t whole = size_ / kBlockRows;  // The rows after these stay in the last window.
  const Permutation blocks(whole, seed_);
  for (std::uint64_t block = first / kBlockRows; block * kBlockRows < first + rows; ++block)
    window.blocks.push_back((block < whole ? blocks.at(pass * whole + block) : block) * kBlockRows);
  return window;
}

}  // namespace shardwell::data
