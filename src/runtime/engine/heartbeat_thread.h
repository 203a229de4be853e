#pragma once

#include <thread>

#include "runtime/engine/progress_engine.h"

namespace shardwell::runtime {

/// Starts the thread that sends this rank's heartbeats and flushes its queued messages. If MPI
/// blocks it for twice the timeout, the watchdog ends the process.
[[nodiscard]] std::jthread start_heartbeat(ProgressEngine& engine, Watchdog& watchdog);

}  // namespace shardwell::runtime
