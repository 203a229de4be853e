#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

namespace shardwell::store {

/// Chooses between ordinary and non-temporal stores for weights that other cores read.
///
/// Ordinary ones are faster where the cores share a cache. Between chiplets they must take each
/// line back from the readers, which makes an update up to 7 times as slow. A virtual machine hides
/// which case holds, and may change it at any time. So now and then one update tries the other way.
class StoreTuner {
 public:
  using Duration = std::chrono::duration<double>;

  [[nodiscard]] bool bypasses_cache() const { return prefers_bypass_ != is_trial(); }

  /// Takes the time of an update that has followed `bypasses_cache`. All must be of one size.
  void record(Duration time) {
    constexpr double kCostToReaders = 1.25;  // They find bypassed weights only in memory.
    const Duration cost = bypasses_cache() ? kCostToReaders * time : time;
    if (!is_trial()) {
      recent_ = {recent_.back(), cost};
    } else if (cost < std::ranges::min(recent_)) {  // One of the two may have been preempted.
      prefers_bypass_ = !prefers_bypass_;
    }
    ++updates_;
  }

 private:
  static constexpr std::uint64_t kUpdatesPerTrial = 32;

  [[nodiscard]] bool is_trial() const { return (updates_ + 1) % kUpdatesPerTrial == 0; }

  bool prefers_bypass_ = true;
  std::uint64_t updates_ = 0;
  std::array<Duration, 2> recent_{};
};

}  // namespace shardwell::store
