#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/roles.h"
#include "runtime/bootstrap/rank_hello.h"
#include "wire/roster.h"

// How the ranks' GPUs decide their roles, and where tensors live.

namespace shardwell::runtime {

/// Looks for GPUs and NCCL, as far as the options allow either.
[[nodiscard]] GpuInventory survey(const Options& options, int ranks);

/// For a job without a fixed layout. Makes it colocated if every rank has a GPU of its own. Else,
/// if all require GPUs, the ranks without one become ps ranks.
void let_gpus_choose_roles(std::span<const RankHello> hellos,
                           std::span<cluster::RankPlacement> seats, Ps& ps);

struct GpuLayout {
  std::vector<std::optional<int>> ordinals;  ///< By rank; unset for one that uses no GPU.
  bool shards_on_gpu = false;
  std::string notice{};  ///< What the user should know of it, if anything.
};

/// Throws a usage error if a named device or transport cannot be had.
[[nodiscard]] GpuLayout lay_out_gpus(std::span<const RankHello> hellos,
                                     std::span<const cluster::RankPlacement> seats,
                                     const wire::Roster& roster);

}  // namespace shardwell::runtime
