#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardwell/options.h"

// What environment variables say about the options and the launcher.

namespace shardwell::cluster {

/// Looks up a variable. One that is empty counts as unset.
using Environment = std::function<std::optional<std::string>(const char* name)>;

[[nodiscard]] Environment process_environment();

/// Fills the choices that `options` leaves unset from the `SHARDWELL_*` variables.
[[nodiscard]] Options with_environment(Options options, const Environment& environment);

/// Whether Open MPI's or MPICH's launcher started this process. Inside an allocation, Slurm's
/// variables then describe the launcher's daemon.
[[nodiscard]] bool is_under_mpirun(const Environment& environment);

/// What the launcher says of this process.
struct LauncherInfo {
  int size = 1;          ///< How many it started, if it says.
  std::string variable;  ///< The variable that says so.
  bool is_srun = false;
  bool has_pmix = false;  ///< These two are how a launcher lets MPI find the other ranks.
  bool has_pmi = false;
};

/// Nothing if no launcher started this process.
[[nodiscard]] std::optional<LauncherInfo> launch_of(const Environment& environment);

/// For a process without a `LauncherInfo`: throws a usage error if another kind of launcher, such
/// as torchrun, has started it as one of several.
void check_is_alone(const Environment& environment);

/// The processes that the launcher has started on this host.
struct LocalRanks {
  std::string job;        ///< Differs between jobs that run at once.
  std::size_t place = 0;  ///< Of this one.
  std::vector<std::string>
      names{};  ///< By place: "rank 5", or "local rank 1" if that is all we know.
};

/// Nothing if the launcher does not say.
[[nodiscard]] std::optional<LocalRanks> local_ranks_of(const Environment& environment);

/// Call it before Open MPI starts, which would fail with an unhelpful message. Throws a usage error
/// if srun offers neither PMIx nor PMI, and returns advice if it offers only PMI.
[[nodiscard]] std::optional<std::string> check_srun(const LauncherInfo& launch);

/// Throws a usage error if the launcher started several ranks and MPI sees only this one.
void check_world_size(const LauncherInfo& launch, int world_size);

}  // namespace shardwell::cluster
