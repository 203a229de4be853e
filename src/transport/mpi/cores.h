#pragma once

#include <mpi.h>

#include <vector>

// How the ranks of one host share its cores. Both calls are collective over `host`.

namespace shardwell::transport {

/// Whether the ranks outnumber the cores that they may run on.
[[nodiscard]] bool is_crowded(MPI_Comm host);

/// Divides the allowed cores among the ranks that `want` some, and returns this rank's.
[[nodiscard]] std::vector<int> share_of_cores(MPI_Comm host, bool want);

}  // namespace shardwell::transport
