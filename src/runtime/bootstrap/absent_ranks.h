#pragma once

#include "runtime/engine/watchdog.h"

namespace shardwell::runtime {

/// Returns a callback that names the ranks of this host that have not started yet. This rank counts
/// as started while it lives. `awaits_all` is whether the job has all the launcher's ranks.
[[nodiscard]] Watchdog::Awaited absent_ranks(bool awaits_all);

}  // namespace shardwell::runtime
