#pragma once

#include "cluster/cluster_spec.h"
#include "runtime/standing/server_config.h"

namespace shardwell::runtime {

/// Serves until it is stopped or, for one job, until that is done. After a signal it saves its jobs
/// and throws an `interrupted` error.
void serve(ServerConfig server);

/// Which of the cluster's addresses is that of a server that listens here. Throws a usage error.
[[nodiscard]] wire::PsIndex own_index(const cluster::HostPort& listen,
                                      const std::vector<cluster::HostPort>& cluster);

/// For a ps of `TF_CONFIG`.
[[nodiscard]] ServerConfig server_config_of(const cluster::ClusterSpec& membership,
                                            const Options& options);

}  // namespace shardwell::runtime
