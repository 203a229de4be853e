#include "store/table/keys.h"

#include <bit>
#include <numeric>
#include <utility>

namespace shardwell::store {

KeyRange KeyRange::part(std::uint64_t index, std::uint64_t count) const {
  const auto size = static_cast<__uint128_t>(last - first) + 1;
  return {first + static_cast<Key>(size * index / count),
          first + static_cast<Key>(size * (index + 1) / count - 1)};
}

ElementRange KeyRange::within(std::span<const Key> sorted) const {
  const auto begin = std::ranges::lower_bound(sorted, first);
  const auto end = std::upper_bound(begin, sorted.end(), last);
  return {static_cast<std::uint64_t>(begin - sorted.begin()),
          static_cast<std::uint64_t>(end - sorted.begin())};
}

// The loops have no branch on the keys, which would mispredict.
void UniqueKeys::assign(std::span<const Key> list) {
  keys_.clear();
  groups_.resize(list.size());
  if (list.empty()) return;
  choose_leaders(list);
  scatter(list);
  settle(list);

  std::uint32_t* const group_at = scratch_.data();
  std::uint32_t group = 0;
  Key previous = keys_[0];
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Key key = keys_[i];
    group += key != std::exchange(previous, key) ? 1U : 0U;
    keys_[group] = key;
    group_at[places_[i]] = group;
  }
  keys_.resize(std::size_t{group} + 1);
  for (std::uint32_t& leader : groups_) leader = group_at[leader];
}

// Ids repeat often, so most repeats are dropped before the sort. A small hash table on the low bits
// maps each entry to an earlier equal one, its leader, or else to itself. `groups_` gets the
// leaders.
void UniqueKeys::choose_leaders(std::span<const Key> list) {
  const std::size_t mask = std::bit_ceil(list.size()) - 1;
  scratch_.resize(std::max(scratch_.size(), 2 * mask + 3));  // Enough for each of its uses.
  leaders_.resize(list.size());
  std::uint32_t* const last = scratch_.data();
  for (std::uint32_t place = 0; place < list.size(); ++place) last[list[place] & mask] = place;
  std::size_t count = 0;
  for (std::uint32_t place = 0; place < list.size(); ++place) {
    const std::uint32_t rival = last[list[place] & mask];
    const std::uint32_t leader = place + (rival - place) * (list[rival] == list[place] ? 1U : 0U);
    groups_[place] = leader;
    leaders_[count] = place;
    count += leader == place ? 1 : 0;
  }
  leaders_.resize(count);
}

// A counting sort by the leading bits in which the keys differ, with a bucket or two for each key.
void UniqueKeys::scatter(std::span<const Key> list) {
  Key least = list[0];
  Key most = list[0];
  for (const std::uint32_t place : leaders_) {
    least = std::min(least, list[place]);
    most = std::max(most, list[place]);
  }
  const auto spread = static_cast<int>(std::bit_width(most - least));
  const int shift = std::max(0, spread - static_cast<int>(std::bit_width(leaders_.size())));

  const std::span buckets(scratch_.data(), ((most - least) >> shift) + 2);
  std::ranges::fill(buckets, 0);
  for (const std::uint32_t place : leaders_) ++buckets[((list[place] - least) >> shift) + 1];
  std::inclusive_scan(buckets.begin(), buckets.end(), buckets.begin());
  keys_.resize(leaders_.size());
  places_.resize(leaders_.size());
  for (const std::uint32_t place : leaders_) {
    const std::uint32_t to = buckets[(list[place] - least) >> shift]++;
    keys_[to] = list[place];
    places_[to] = place;
  }
}

// An insertion sort orders what shares a bucket. If keys are bunched, a merge sort takes over.
void UniqueKeys::settle(std::span<const Key> list) {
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
