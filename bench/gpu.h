#pragma once

#include <cstddef>

#include "device/gpu.h"

namespace shardwell::bench {

/// The emulator has no speed to report. On it a benchmark only rehearses, with little data.
[[nodiscard]] inline bool rehearses(const device::Gpu& gpu) {
  return gpu.driver().name() == "emulator";
}

inline constexpr std::size_t kRehearsalElements = 5000;

}  // namespace shardwell::bench
