#pragma once

#include <thread>

#include "runtime/engine.h"

namespace shardwell::runtime {

/// A thread that sends the rank's beats and moves its queued messages on, whatever the others are
/// busy with. If MPI keeps it from that for twice the timeout, the watchdog ends the process.
[[nodiscard]] std::jthread start_pulse(Engine& engine, Watchdog& watchdog);

}  // namespace shardwell::runtime
