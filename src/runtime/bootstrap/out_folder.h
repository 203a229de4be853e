#pragma once

#include <memory>

#include "runtime/bootstrap/rendezvous.h"
#include "runtime/engine/disk_thread.h"

namespace shardwell::runtime {

/// Like `Lease::is_held`, but gives a network file system a moment to show another host's file.
[[nodiscard]] bool comes_to_be_held(const checkpoint::Path& folder, std::uint64_t token);

/// Collective. ps 0 takes the lease on the job's folder, and every ps checks that it sees that
/// folder. Returns this rank's disk, if it needs one. On failure all ranks throw one usage error.
[[nodiscard]] std::unique_ptr<DiskThread> open_disk(transport::ProcessGroup& world,
                                                    const JobConfig& agreed);

}  // namespace shardwell::runtime
