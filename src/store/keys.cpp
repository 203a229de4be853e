#include "store/keys.h"

#include <bit>
#include <numeric>

namespace shardwell::store {

KeyRange KeyRange::part(std::uint64_t index, std::uint64_t count) const {
  const auto size = static_cast<__uint128_t>(last - first) + 1;
  return {first + static_cast<Key>(size * index / count),
          first + static_cast<Key>(size * (index + 1) / count - 1)};
}

Range KeyRange::within(std::span<const Key> sorted) const {
  const auto begin = std::ranges::lower_bound(sorted, first);
  const auto end = std::upper_bound(begin, sorted.end(), last);
  return {static_cast<std::uint64_t>(begin - sorted.begin()),
          static_cast<std::uint64_t>(end - sorted.begin())};
}

void KeyGroups::assign(std::span<const Key> list) {
  keys_.resize(list.size());
  places_.resize(list.size());
  starts_.resize(list.size() + 1);
  std::size_t groups = 0;
  if (!list.empty()) {
    scatter(list);
    settle(list);
    starts_[groups++] = 0;
    Key previous = keys_[0];
    for (std::uint32_t i = 1; i < keys_.size(); ++i) {  // Without a branch, which would mispredict.
      const Key key = keys_[i];
      keys_[groups] = key;
      starts_[groups] = i;
      groups += key != previous ? 1 : 0;
      previous = key;
    }
  }
  starts_[groups] = static_cast<std::uint32_t>(list.size());
  keys_.resize(groups);
  starts_.resize(groups + 1);
}

// A counting sort by the leading bits in which the keys differ, with a bucket or two for each key.
void KeyGroups::scatter(std::span<const Key> list) {
  Key least = list[0];
  Key most = list[0];
  for (const Key key : list) {
    least = std::min(least, key);
    most = std::max(most, key);
  }
  const auto spread = static_cast<int>(std::bit_width(most - least));
  const int shift = std::max(0, spread - static_cast<int>(std::bit_width(list.size())));

  buckets_.assign(((most - least) >> shift) + 2, 0);
  for (const Key key : list) ++buckets_[((key - least) >> shift) + 1];
  std::inclusive_scan(buckets_.begin(), buckets_.end(), buckets_.begin());
  for (std::uint32_t place = 0; place < list.size(); ++place) {
    const std::uint32_t to = buckets_[(list[place] - least) >> shift]++;
    keys_[to] = list[place];
    places_[to] = place;
  }
}

// An insertion sort orders what shares a bucket. If keys are bunched, a merge sort takes over.
void KeyGroups::settle(std::span<const Key> list) {
  std::size_t moves = 0;
  for (std::size_t i = 1; i < keys_.size(); ++i) {
    const Key key = keys_[i];
    if (keys_[i - 1] <= key) continue;
    const std::uint32_t place = places_[i];
    std::size_t to = i;
    for (; to > 0 && keys_[to - 1] > key; --to) {
      keys_[to] = keys_[to - 1];
      places_[to] = places_[to - 1];
    }
    keys_[to] = key;
    places_[to] = place;
    if ((moves += i - to) > 16 * keys_.size()) {
      std::ranges::stable_sort(places_, {}, [&](std::uint32_t at) { return list[at]; });
      std::ranges::transform(places_, keys_.begin(), [&](std::uint32_t at) { return list[at]; });
      return;
    }
  }
}

}  // namespace shardwell::store
