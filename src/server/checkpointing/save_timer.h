#pragma once

#include <algorithm>
#include <chrono>

#include "wire/settings.h"

namespace shardwell::server {

/// Tells when a save falls due by the clock.
class SaveTimer {
 public:
  static constexpr std::chrono::seconds kShortestAdaptive{30};
  static constexpr std::chrono::minutes kLongestAdaptive{10};

  /// `every_seconds` is as in `Checkpoints`.
  explicit SaveTimer(double every_seconds) : every_seconds_(every_seconds) {}

  void tick(wire::Duration elapsed, bool is_saving) { (is_saving ? cost_ : rest_) += elapsed; }
  void note_save() { cost_ = rest_ = {}; }

  [[nodiscard]] bool is_due() const {
    constexpr int kRestPerCost = 50;  // Saves then take 2% of the time.
    if (every_seconds_ != Checkpoints::kAdaptive)
      return every_seconds_ > 0 && rest_ >= wire::seconds(every_seconds_);
    return rest_ >=
           std::clamp<wire::Duration>(kRestPerCost * cost_, kShortestAdaptive, kLongestAdaptive);
  }

  /// Whether a save that has failed may be tried again.
  [[nodiscard]] bool may_retry() const {
    return rest_ >= std::max<wire::Duration>(std::chrono::seconds(1), 2 * cost_);
  }

 private:
  double every_seconds_;
  wire::Duration cost_{};  // Of the last save.
  wire::Duration rest_{};  // Since it ended.
};

}  // namespace shardwell::server
