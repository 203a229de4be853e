#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cluster/address.h"
#include "cluster/environment.h"

namespace shardwell::cluster {

/// The addresses of a job's standing servers, and this process's role among them.
struct ClusterSpec {
  std::vector<HostPort> servers;
  Role role = Role::worker;
  std::optional<std::uint32_t> index{};  ///< Of a ps; or the one that a worker would like.
  std::uint32_t listed_workers = 0;
  bool knows_all_servers = true;  ///< If not, this is a ps, and `servers` has only itself.
};

/// Whether there is anything for `cluster_spec_of` to look at.
[[nodiscard]] inline bool names_servers(const Options& options, const Environment& environment) {
  return options.connect || environment("SHARDWELL_CONNECT") || environment("TF_CONFIG");
}

/// From `Options::connect`, else from `TF_CONFIG`; nothing if the job is a launcher's. The options
/// have been filled from the environment. Throws a usage error.
[[nodiscard]] std::optional<ClusterSpec> cluster_spec_of(const Options& options,
                                                         const Environment& environment);

}  // namespace shardwell::cluster
