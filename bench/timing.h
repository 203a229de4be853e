#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace shardwell::bench {

/// The seconds that one call of `work` takes: the median of five rounds of `calls` calls.
template <class Work>
double seconds_per_call(std::size_t calls, Work work) {
  std::vector<double> rounds(5);
  for (double& seconds : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t call = 0; call < calls; ++call) work();
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / static_cast<double>(calls);
}

}  // namespace shardwell::bench
