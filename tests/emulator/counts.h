#pragma once

#include <atomic>
#include <cstdint>

// What a process has asked of the emulator so far. A test finds it with dlsym.

struct EmulatorCounts {
  std::atomic<std::uint64_t> launches = 0;
  std::atomic<std::uint64_t> nccl_groups = 0;
  std::atomic<std::uint64_t> nccl_calls = 0;
};

extern "C" [[gnu::visibility("default")]] EmulatorCounts* shardwell_emulator_counts();
