#include "transport/cores.h"

#include <sched.h>

#include <cstring>
#include <map>
#include <vector>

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

void share_cores(ProcessGroup& world, const wire::Roster& roster,
                 std::span<const wire::Rank> neighbours, Routes& routes) {
  const cpu_set_t own = allowed_cores();
  const auto own_bytes = std::as_bytes(std::span(&own, 1));
  const std::vector<wire::Bytes> gathered = world.all_gather({own_bytes.begin(), own_bytes.end()});
  cpu_set_t of_host{};
  std::map<wire::Rank, cpu_set_t> of_ps;
  for (const wire::Rank rank : neighbours) {
    cpu_set_t cores{};
    std::memcpy(&cores, gathered.at(rank).data(), sizeof cores);
    CPU_OR(&of_host, &of_host, &cores);
    if (roster.role(rank) == Role::ps) of_ps[rank] = cores;
  }
  routes.crowded = CPU_COUNT(&of_host) < std::ssize(neighbours);

  std::map<wire::Rank, std::vector<int>> shares;
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    std::vector<int>* poorest = nullptr;
    for (const auto& [rank, cores] : of_ps) {
      const std::size_t least = poorest != nullptr ? poorest->size() : kMostCores;
      if (CPU_ISSET(core, &cores) && shares[rank].size() < least) poorest = &shares[rank];
    }
    if (poorest != nullptr) poorest->push_back(static_cast<int>(core));
  }
  routes.cores = shares[world.rank()];
}

}  // namespace shardwell::transport
