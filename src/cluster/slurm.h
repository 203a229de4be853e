#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/environment.h"

// Reads Slurm's host lists and variables.

namespace shardwell::cluster {

/// "r[1-2]n[08-10],login" as `scontrol show hostnames` lists it. Throws a usage error.
[[nodiscard]] std::vector<std::string> expand_hosts(std::string_view list);

/// In a step of several heterogeneous groups, this task's role: group 0 serves.
[[nodiscard]] std::optional<Role> role_in_slurm(const Environment& environment);

struct SlurmTask {
  std::string host;
  std::optional<Role> role;
  std::vector<std::string> gpus{};  ///< As for a `RankPlacement`.
};

/// The tasks that `srun` would start here, in rank order; none outside of Slurm.
[[nodiscard]] std::vector<SlurmTask> slurm_tasks(const Environment& environment);

}  // namespace shardwell::cluster
