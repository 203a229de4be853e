#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "wire/settings.h"

namespace shardwell::runtime {

/// Ends the process, with a message, when a call that has no deadline of its own does not return.
/// It never calls MPI, and counts only the time in which this process ran.
class Watchdog {
 public:
  /// Completes "waiting for ...". Nothing if another rank of this host will say the same.
  using Awaited = std::function<std::optional<std::string>()>;

  Watchdog();

  /// Replaces what was watched before. The user is told once on the way.
  void watch(wire::Duration patience, Awaited awaited);
  /// Starts the count again.
  void feed();
  void rest() { watch({}, nullptr); }

 private:
  void look();

  std::mutex mutex_;
  Awaited awaited_;
  wire::Duration patience_{};
  wire::Duration waited_{};
  std::jthread thread_;
};

}  // namespace shardwell::runtime
