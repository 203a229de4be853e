#include "runtime/pulse.h"

#include "runtime/periodic.h"

namespace shardwell::runtime {

std::jthread start_pulse(Engine& engine, Watchdog& watchdog) {
  constexpr std::chrono::milliseconds kBetweenFlushes(50);
  const wire::Context& job = engine.context();
  watchdog.watch(2 * job.settings.timeout(), [who = job.roster.describe(job.self)] {
    return "an MPI call of " + who + " to return";
  });
  return every(kBetweenFlushes, [&watchdog, &endpoint = engine.endpoint(),
                                 &liveness = engine.member().liveness(),
                                 next_beat = Clock::now()]() mutable {
    try {
      if (Clock::now() >= next_beat) {
        next_beat = Clock::now() + liveness.interval();
        liveness.beat();
      }
      if (endpoint.flush()) endpoint.doorbell().ring();            // The engine may wait for room.
    } catch (const std::exception& /*the_engine_meets_it_too*/) {  // NOLINT(bugprone-empty-catch)
    }
    watchdog.feed();
  });
}

}  // namespace shardwell::runtime
