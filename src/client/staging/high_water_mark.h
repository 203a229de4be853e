#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "wire/settings.h"

namespace shardwell::client {

/// Tracks the largest recent call. Buffers grow to fit that one and are reused; this tells when it
/// is old enough for them to be freed.
class HighWaterMark {
 public:
  explicit HighWaterMark(std::uint64_t bytes = 0) : mark_(bytes) {}

  void note_call(std::uint64_t bytes) {
    if (4 * bytes < mark_) return static_cast<void>(++smaller_calls_);
    *this = HighWaterMark(std::max(mark_, bytes));
  }
  void tick(wire::Duration elapsed) { age_ += elapsed; }

  /// Returns true, and resets the mark, if the buffers should be freed.
  [[nodiscard]] bool take_if_stale() {
    const bool is_stale = mark_ >= kWorthGivingBack && (smaller_calls_ >= kCalls || age_ >= kAge);
    if (is_stale) *this = HighWaterMark();
    return is_stale;
  }

 private:
  static constexpr std::uint64_t kWorthGivingBack = std::uint64_t{16} << 20U;
  static constexpr std::uint64_t kCalls = 256;  // More than a step makes on a hundred tables.
  static constexpr std::chrono::seconds kAge{5};

  std::uint64_t mark_;
  std::uint64_t smaller_calls_ = 0;
  wire::Duration age_{};
};

}  // namespace shardwell::client
