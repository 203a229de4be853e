#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace shardwell::transport {

/// A futex in shared memory, on which a rank sleeps until another process sends it something.
/// Zeroed memory is a valid doorbell. Ringing makes no system call unless a thread is listening.
///
/// To sleep without a lost wake-up: `listen`, poll once more, and only then `sleep`.
class alignas(64) Doorbell {
 public:
  /// The two threads that may sleep on a rank's bell.
  enum class Listener : std::uint32_t { caller = 1, background = 2 };

  /// Asks the next `ring` to wake the listener. Returns the token for `sleep`.
  std::uint32_t listen(Listener listener);
  void stop_listening(Listener listener);
  [[nodiscard]] bool has_listeners() const { return listening_.load() != 0; }

  /// A token for a sleep that only `wake` and the timeout end.
  [[nodiscard]] std::uint32_t token() const { return wakes_.load(); }

  /// Returns at once if anyone has been woken since the token was taken. May return early.
  void sleep(Listener listener, std::uint32_t token, std::chrono::nanoseconds timeout);

  /// Wakes whoever listens. Call it after the data has been written.
  void ring();
  /// The same for a worker's commit. While `defer_commits` holds, it lets the background thread
  /// sleep.
  void ring_for_commit();
  /// Says whether every step waits for this rank's own worker. Commits can then wait for its next
  /// call, and need not take the core from its backward pass.
  void defer_commits(bool defers);
  /// Wakes a listener whether or not it listens.
  void wake(Listener listener) { wake(static_cast<std::uint32_t>(listener)); }

 private:
  void wake(std::uint32_t listeners);

  std::atomic<std::uint32_t> wakes_{0};  // The futex word.
  std::atomic<std::uint32_t> listening_{0};
  std::atomic<bool> defers_commits_{false};
};

}  // namespace shardwell::transport
