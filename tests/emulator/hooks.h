#pragma once

#include <atomic>
#include <cstdint>

// What a test can ask of the emulator. It finds these functions with dlsym.

/// Of the calls that the process has made so far.
struct EmulatorCounts {
  std::atomic<std::uint64_t> launches = 0;
  std::atomic<std::uint64_t> nccl_groups = 0;
  std::atomic<std::uint64_t> nccl_calls = 0;
};

extern "C" [[gnu::visibility("default")]] EmulatorCounts* shardwell_emulator_counts();

/// Queues work on the stream that goes on for as long as the flag is set, as a long kernel would.
extern "C" [[gnu::visibility("default")]] void shardwell_emulator_hold(
    void* stream, const std::atomic<bool>* is_held);
