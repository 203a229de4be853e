#pragma once

#include <cstdint>
#include <optional>

#include "cluster/membership.h"
#include "runtime/rendezvous.h"
#include "wire/calls.h"

namespace shardwell::runtime {

/// A worker's session with standing servers. It may outlast several restarts of the job.
struct Visit {
  cluster::Membership membership;
  std::optional<wire::RunId> run{};  ///< That it was last in.
  std::uint64_t last_step = 0;       ///< That it knows of.
};

/// Joins the job, and waits up to the timeout for its servers. Tells the user if the job has rolled
/// back to a checkpoint since the session's last run.
[[nodiscard]] Assembly enlist(const Options& options, Visit& visit);

}  // namespace shardwell::runtime
