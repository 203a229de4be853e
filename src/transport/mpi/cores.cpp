#include "transport/mpi/cores.h"

#include <sched.h>

#include <cstring>

#include "transport/mpi/mpi_calls.h"

namespace shardwell::transport {
namespace {

constexpr std::size_t kMostCores = 8;  // An update is bound by memory well before this.

/// All cores, on a host that has more than the set can name.
cpu_set_t allowed_cores() {
  cpu_set_t cores{};
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) std::memset(&cores, 0xFF, sizeof cores);
  return cores;
}

}  // namespace

bool is_crowded(MPI_Comm host) {
  cpu_set_t cores = allowed_cores();
  check(MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, host),
        "MPI_Allreduce");
  return CPU_COUNT(&cores) < size_of(host);
}

std::vector<int> share_of_cores(MPI_Comm host, bool want) {
  const cpu_set_t own = want ? allowed_cores() : cpu_set_t{};
  std::vector<cpu_set_t> all(static_cast<std::size_t>(size_of(host)));
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, host),
        "MPI_Allgather");

  std::vector<std::vector<int>> shares(all.size());
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    std::vector<int>* poorest = nullptr;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
      const std::size_t least = poorest != nullptr ? poorest->size() : kMostCores;
      if (CPU_ISSET(core, &all[rank]) && shares[rank].size() < least) poorest = &shares[rank];
    }
    if (poorest != nullptr) poorest->push_back(static_cast<int>(core));
  }
  return shares[static_cast<std::size_t>(rank_in(host))];
}

}  // namespace shardwell::transport
