#include "store/tensor/blocks.h"

#include <numeric>

namespace shardwell::store {

std::uint64_t block_elements(std::uint64_t size) {
  constexpr std::uint64_t kBlocksWanted = 1024;  // Dozens of ps ranks get even shares.
  constexpr std::uint64_t kSmallest = 256;
  constexpr std::uint64_t kFloatsInLine = 16;
  return std::clamp(round_up(divide_up(size, kBlocksWanted), kFloatsInLine), kSmallest,
                    kChunkElements);
}

Placement place(std::uint64_t size, std::uint64_t cost, std::span<std::uint64_t> load) {
  const std::uint64_t block = block_elements(size);
  const std::uint64_t blocks = divide_up(size, block);

  std::vector<std::size_t> lightest_first(load.size());
  std::iota(lightest_first.begin(), lightest_first.end(), 0);
  std::ranges::stable_sort(lightest_first, {}, [&](std::size_t ps) { return load[ps]; });
  std::vector<std::uint64_t> share(load.size(), blocks / load.size());
  for (std::size_t odd = 0; odd < blocks % load.size(); ++odd) ++share[lightest_first[odd]];

  Placement placement{{0}};
  for (std::size_t ps = 0; ps < load.size(); ++ps) {
    placement.bounds.push_back(std::min(size, placement.bounds.back() + share[ps] * block));
    load[ps] += placement.shard(ps).size() * cost;
  }
  return placement;
}

Placement place_in_equal_runs(std::uint64_t size, std::size_t ps_count) {
  const std::uint64_t run = round_up(divide_up(size, ps_count), block_elements(size));
  Placement placement;
  for (std::size_t ps = 0; ps <= ps_count; ++ps)
    placement.bounds.push_back(std::min(size, ps * run));
  return placement;
}

std::uint64_t Placement::widest() const {
  std::uint64_t size = 0;
  for (std::size_t ps = 0; ps + 1 < bounds.size(); ++ps) size = std::max(size, shard(ps).size());
  return size;
}

}  // namespace shardwell::store
