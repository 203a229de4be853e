#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/roles.h"
#include "runtime/hello.h"
#include "wire/roster.h"

// How the GPUs that the ranks have decide their roles, and the path that tensors take.

namespace shardwell::runtime {

/// Looks for GPUs and NCCL, as far as the options allow either.
[[nodiscard]] Equipment survey(const Options& options, int ranks);

/// For a job that leaves its roles open. Makes it colocated if every rank has a GPU of its own;
/// else, if all insist on GPUs, has those serve that lack one.
void let_gpus_choose_roles(std::span<const Hello> hellos, std::span<cluster::Seat> seats, Ps& ps);

struct GpuLayout {
  std::vector<std::optional<int>> ordinals;  ///< By rank; unset for one that uses no GPU.
  bool shards_on_gpu = false;
  std::string notice{};  ///< What the user should know of it, if anything.
};

/// Throws a usage error if a named device or transport cannot be had.
[[nodiscard]] GpuLayout lay_out_gpus(std::span<const Hello> hellos,
                                     std::span<const cluster::Seat> seats,
                                     const wire::Roster& roster);

}  // namespace shardwell::runtime
