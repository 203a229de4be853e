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
  /// Returns the end of "waiting for ...", or nothing if another rank of this host will print it.
  using Awaited = std::function<std::optional<std::string>()>;

  Watchdog();

  /// Arms the watchdog anew. It warns once before the time is up.
  void watch(wire::Duration time_limit, Awaited awaited);
  /// Starts the count again.
  void feed();
  void rest() { watch({}, nullptr); }

 private:
  void look();

  std::mutex mutex_;
  Awaited awaited_;
  wire::Duration time_limit_{};
  wire::Duration waited_{};
  std::jthread thread_;
};

}  // namespace shardwell::runtime
