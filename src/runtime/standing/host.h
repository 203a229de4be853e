#pragma once

#include "cluster/membership.h"
#include "runtime/standing/site.h"

namespace shardwell::runtime {

/// Serves until it is stopped or, for one job, until that is done. After a signal it saves its jobs
/// and throws an `interrupted` error.
void serve(Site site);

/// Which of the cluster's addresses is that of a server that listens here. Throws a usage error.
[[nodiscard]] wire::PsIndex own_index(const cluster::Address& listen,
                                      const std::vector<cluster::Address>& cluster);

/// For a ps of `TF_CONFIG`.
[[nodiscard]] Site site_of(const cluster::Membership& membership, const Options& options);

}  // namespace shardwell::runtime
