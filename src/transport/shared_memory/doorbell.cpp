#include "transport/shared_memory/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace shardwell::transport {
namespace {

// std::atomic::wait will not do: it has no timeout, and works only within one process.
void futex(std::atomic<std::uint32_t>& word, int operation, std::uint32_t value,
           const timespec* deadline, std::uint32_t listeners) {
  syscall(SYS_futex, &word, operation, value, deadline, nullptr, listeners);  // NOLINT(*-vararg)
}

}  // namespace

// This fence pairs with the one in ring(): either the ringer sees the listener, or the listener's
// last poll sees the data.
std::uint32_t Doorbell::listen(Listener listener) {
  const std::uint32_t before = token();
  listening_.fetch_or(static_cast<std::uint32_t>(listener));
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return before;
}

void Doorbell::stop_listening(Listener listener) {
  const auto bit = static_cast<std::uint32_t>(listener);
  if ((listening_.load(std::memory_order_relaxed) & bit) != 0) listening_.fetch_and(~bit);
}

void Doorbell::sleep(Listener listener, std::uint32_t token, std::chrono::nanoseconds timeout) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  const std::int64_t nanoseconds = deadline.tv_nsec + timeout.count();
  deadline.tv_sec += nanoseconds / kSecond;
  deadline.tv_nsec = nanoseconds % kSecond;
  futex(wakes_, FUTEX_WAIT_BITSET, token, &deadline, static_cast<std::uint32_t>(listener));
}

void Doorbell::ring() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (listening_.load(std::memory_order_relaxed) == 0) return;
  if (const std::uint32_t listeners = listening_.exchange(0)) wake(listeners);
}

void Doorbell::ring_for_commit() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (listening_.load() != static_cast<std::uint32_t>(Listener::background) || !defers_commits_)
    ring();
}

void Doorbell::defer_commits(bool defers) {
  if (defers_commits_.load(std::memory_order_relaxed) != defers) defers_commits_ = defers;
}

void Doorbell::wake(std::uint32_t listeners) {
  wakes_.fetch_add(1);
  futex(wakes_, FUTEX_WAKE_BITSET, INT_MAX, nullptr, listeners);
}

}  // namespace shardwell::transport
