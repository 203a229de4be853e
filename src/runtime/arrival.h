#pragma once

#include "runtime/watchdog.h"

namespace shardwell::runtime {

/// Says which ranks have not started yet, as far as this host can tell. It counts this rank as
/// present for as long as it lives. `awaits_all` is whether the job has all the launcher's ranks.
[[nodiscard]] Watchdog::Awaited absent_ranks(bool awaits_all);

}  // namespace shardwell::runtime
