#pragma once

#include <span>

#include "transport/process_group.h"

namespace shardwell::transport {

/// Collective: sets `routes.crowded`, and divides each host's cores among its dedicated ps ranks
/// for `routes.cores`. `neighbours` are the ranks of this host.
void share_cores(ProcessGroup& world, const wire::Roster& roster,
                 std::span<const wire::Rank> neighbours, Routes& routes);

}  // namespace shardwell::transport
