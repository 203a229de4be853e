#pragma once

#include <atomic>
#include <cstdint>

// A seqlock, which lets other processes read a chunk while its ps may be writing it, and detect a
// torn read. The version is odd during a write. A reader holds no lock, so a dead one blocks
// nobody.

namespace shardwell::store {

using SeqlockVersion = std::atomic<std::uint64_t>;
static_assert(SeqlockVersion::is_always_lock_free, "a lock would be private to one process");

/// Runs `write` as the only writer of what `version` guards.
template <class Write>
void write_versioned(SeqlockVersion& version, Write write) {
  const std::uint64_t before = version.load(std::memory_order_relaxed);
  version.store(before + 1, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  write();
  version.store(before + 2, std::memory_order_release);
}

/// Calls `read` to copy what `version` guards. Returns false if the copy may be torn.
template <class Read>
[[nodiscard]] bool read_versioned(const SeqlockVersion& version, Read read) {
  const std::uint64_t before = version.load(std::memory_order_acquire);
  if (before % 2 != 0) return false;
  read();
  std::atomic_thread_fence(std::memory_order_acquire);
  return version.load(std::memory_order_relaxed) == before;
}

}  // namespace shardwell::store
