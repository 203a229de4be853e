#pragma once

#include <cstdint>
#include <optional>

#include "cluster/cluster_spec.h"
#include "runtime/bootstrap/rendezvous.h"
#include "wire/server_calls.h"

namespace shardwell::runtime {

/// A worker's session with standing servers. It may outlast several restarts of the job.
struct WorkerSession {
  cluster::ClusterSpec membership;
  std::optional<wire::RunId> run{};  ///< That it was last in.
  std::uint64_t last_step = 0;       ///< That it knows of.
};

/// Joins the job, and waits up to the timeout for its servers. Tells the user if the job has rolled
/// back to a checkpoint since the session's last run.
[[nodiscard]] BootstrapState join(const Options& options, WorkerSession& session);

}  // namespace shardwell::runtime
