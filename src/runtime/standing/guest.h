#pragma once

#include <cstdint>
#include <optional>

#include "cluster/membership.h"
#include "runtime/rendezvous.h"
#include "wire/calls.h"

namespace shardwell::runtime {

/// A worker's time with standing servers, which may outlast several of their runs.
struct Visit {
  cluster::Membership membership;
  std::optional<wire::RunId> run{};  ///< That it was last in.
  std::uint64_t last_step = 0;       ///< That it knows of.
};

/// Joins the job, and waits for its servers up to the timeout. Says so if the job has gone back to
/// a checkpoint since the visit's last run.
[[nodiscard]] Assembly enlist(const Options& options, Visit& visit);

}  // namespace shardwell::runtime
