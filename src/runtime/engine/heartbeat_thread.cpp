#include "runtime/engine/heartbeat_thread.h"

#include <fmt/format.h>

#include <utility>

#include "runtime/engine/periodic.h"

namespace shardwell::runtime {

std::jthread start_heartbeat(ProgressEngine& engine, Watchdog& watchdog) {
  constexpr std::chrono::milliseconds kBetweenFlushes(50);
  const wire::JobContext& job = engine.context();
  watchdog.watch(2 * job.settings.timeout(),
                 [awaited = fmt::format("{} call of {} to return",
                                        job.gpu != nullptr ? "an MPI, CUDA or NCCL" : "an MPI",
                                        job.roster.describe(job.self))] { return awaited; });
  return every(kBetweenFlushes, [&engine, &watchdog, &endpoint = engine.endpoint(),
                                 &failure_detector = engine.state_machine().failure_detector(),
                                 next_heartbeat = Clock::now(), edges = engine.edges()]() mutable {
    try {
      if (Clock::now() >= next_heartbeat) {
        next_heartbeat = Clock::now() + failure_detector.interval();
        failure_detector.heartbeat();
      }
      if (endpoint.flush()) endpoint.doorbell().ring();            // The engine may wait for room.
    } catch (const std::exception& /*the_engine_meets_it_too*/) {  // NOLINT(bugprone-empty-catch)
    }
    // Any call of CUDA or NCCL may block, and the engine makes those outside the endpoint's lock.
    const bool is_held = std::exchange(edges, engine.edges()) == engine.edges() && edges % 2 == 1;
    if (!is_held || engine.context().gpu == nullptr) watchdog.feed();
  });
}

}  // namespace shardwell::runtime
