#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace shardwell::runtime {

/// A thread that calls `action` after each `interval`. Destroying it waits only for a call under
/// way.
template <class Action>
[[nodiscard]] std::jthread every(std::chrono::nanoseconds interval, Action action) {
  return std::jthread([interval, action = std::move(action)](const std::stop_token& stop) mutable {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) action();
  });
}

}  // namespace shardwell::runtime
