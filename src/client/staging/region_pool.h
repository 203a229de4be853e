#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>
#include "wire/settings.h"

#include "wire/port.h"

// Buffers that a worker reuses from call to call, and when it frees them.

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

/// A pool of window memory for transfers whose size changes from step to step. A port never frees
/// addresses, so sizes are rounded up to powers of two and reused.
class RegionPool {
 public:
  struct GiveBack {
    std::vector<std::unique_ptr<wire::Region>>* spare;
    void operator()(wire::Region* region) const { spare->emplace_back(region); }
  };
  /// Must not outlive the pool.
  using Loan = std::unique_ptr<wire::Region, GiveBack>;

  explicit RegionPool(wire::Port& port) : port_(port) {}

  /// The memory is not zeroed.
  [[nodiscard]] Loan borrow(std::size_t bytes) {
    bytes = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
    auto& spare = spare_[bytes];
    if (spare.empty()) spare.push_back(make(bytes));
    Loan loan(spare.back().release(), {&spare});
    spare.pop_back();
    return loan;
  }

  /// Gives the pages of all large regions that are not on loan back to the system.
  void trim() {
    constexpr std::size_t kLarge = std::size_t{1} << 20U;
    for (auto& [bytes, spare] : spare_) {
      for (; bytes >= kLarge && !spare.empty(); spare.pop_back()) {
        port_.discard(*spare.back(), bytes);
        discarded_[bytes].push_back(std::move(spare.back()));
      }
    }
  }

 private:
  using BySize = std::map<std::size_t, std::vector<std::unique_ptr<wire::Region>>>;

  [[nodiscard]] std::unique_ptr<wire::Region> make(std::size_t bytes) {
    auto& discarded = discarded_[bytes];
    if (discarded.empty() || !port_.reclaim(*discarded.back(), bytes))
      return std::make_unique<wire::Region>(port_.allocate(bytes));
    std::unique_ptr<wire::Region> region = std::move(discarded.back());
    discarded.pop_back();
    return region;
  }

  wire::Port& port_;
  BySize spare_;
  BySize discarded_;
};

}  // namespace shardwell::client
