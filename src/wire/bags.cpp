#include "wire/bags.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "store/optimizers.h"

namespace shardwell::wire {

bool PackedBags::is_consistent() const {
  return numbers.size() <= kMostEntries && keys.size() <= numbers.size() &&
         std::accumulate(lengths.begin(), lengths.end(), std::size_t{0}) == numbers.size() &&
         (weights.empty() || weights.size() == numbers.size()) &&
         (numbers.empty() || std::ranges::max(numbers) < keys.size()) &&
         std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end();
}

// Whether an entry is in the range cannot be predicted, so the loop has no branch on it.
std::optional<PackedBags> BagPacker::pack(std::span<const store::Key> keys,
                                          const kernels::Bags& bags, store::KeyRange range) {
  const store::ElementRange own = range.within(keys);
  lengths_.clear();
  numbers_.resize(bags.numbers.size());
  weights_.resize(bags.weights.size());
  std::size_t entry = 0;
  std::size_t count = 0;
  for (const std::uint32_t end : bags.ends) {
    const std::size_t before = count;
    for (; entry < end; ++entry) {
      const std::uint64_t number = bags.numbers[entry] - own.begin;
      numbers_[count] = static_cast<std::uint16_t>(number);
      if (!weights_.empty()) weights_[count] = bags.weights[entry];
      count += number < own.size() ? 1U : 0U;
    }
    lengths_.push_back(static_cast<std::uint16_t>(count - before));
  }
  if (count > PackedBags::kMostEntries) return std::nullopt;
  return PackedBags{keys.subspan(own.begin, own.size()), lengths_, std::span(numbers_).first(count),
                    std::span(weights_).first(weights_.empty() ? 0 : count)};
}

UnpackedBags::UnpackedBags(const PackedBags& packed)
    : keys(packed.keys.begin(), packed.keys.end()),
      ends(packed.lengths.size()),
      numbers(packed.numbers.begin(), packed.numbers.end()),
      weights(packed.weights.begin(), packed.weights.end()) {
  std::inclusive_scan(packed.lengths.begin(), packed.lengths.end(), ends.begin(), std::plus(), 0U);
}

bool cannot_overflow(std::span<const float> gradients, std::span<const float> weights) {
  return kernels::largest_magnitude(gradients) <= store::kMaxGradient &&
         kernels::largest_magnitude(weights) <= store::kMaxGradient;
}

}  // namespace shardwell::wire
