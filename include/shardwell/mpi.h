#pragma once

#include <mpi.h>

#include "shardwell/job.h"

namespace shardwell {

/// Names `comm` to a `Job`: `sw::Job job(options, sw::communicator(comm));`
[[nodiscard]] inline Communicator communicator(MPI_Comm comm) { return {MPI_Comm_c2f(comm)}; }

}  // namespace shardwell
