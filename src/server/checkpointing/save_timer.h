#pragma once

#include <algorithm>
#include <chrono>

#include "wire/settings.h"

namespace shardwell::server {

/// Tells when a save falls due by the clock.
class SaveTimer {
 public:
  /// `every_seconds` is as in `Checkpoints`.
  SaveTimer(double every_seconds, bool is_standing)
      : every_seconds_(every_seconds), is_standing_(is_standing) {}

  void tick(wire::Duration elapsed, bool is_saving) { (is_saving ? cost_ : rest_) += elapsed; }
  void note_save() { cost_ = rest_ = {}; }

  [[nodiscard]] bool is_due() const { return every_seconds_ != 0 && rest_ >= period(); }

  /// From the end of one save to the start of the next, if there are to be any.
  [[nodiscard]] wire::Duration period() const {
    using namespace std::chrono_literals;
    if (every_seconds_ != Checkpoints::kAdaptive) return wire::seconds(every_seconds_);
    const wire::Duration thrifty = 50 * cost_;  // Saves then take 2% of the time.
    if (!is_standing_) return std::clamp<wire::Duration>(thrifty, 30s, 10min);
    // A lost ps loses the steps of two saves and the rest between them. That is held to 8 seconds,
    // unless saves would then run for over a quarter of the time.
    const wire::Duration timely = 8s - 2 * cost_;
    return std::max(std::min(std::max<wire::Duration>(thrifty, 2s), timely), 3 * cost_);
  }

  /// Whether a save that has failed may be tried again.
  [[nodiscard]] bool may_retry() const {
    return rest_ >= std::max<wire::Duration>(std::chrono::seconds(1), 2 * cost_);
  }

 private:
  double every_seconds_;
  bool is_standing_;
  wire::Duration cost_{};  // Of the last save.
  wire::Duration rest_{};  // Since it ended.
};

}  // namespace shardwell::server
