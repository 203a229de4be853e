#pragma once

#include <mpi.h>

#include <vector>

// Both calls are collective over `host`, the ranks of one host.

namespace shardwell::transport {

/// Whether the ranks outnumber the cores that they may run on, between them.
[[nodiscard]] bool is_crowded(MPI_Comm host);

/// Deals the cores that the ranks which `want` some may run on out among them.
[[nodiscard]] std::vector<int> share_of_cores(MPI_Comm host, bool want);

}  // namespace shardwell::transport
