#pragma once

#include <memory>

#include "runtime/disk_thread.h"
#include "runtime/rendezvous.h"

namespace shardwell::runtime {

/// `Claim::is_held`, with a moment for a network file system to show what another host has made.
[[nodiscard]] bool comes_to_be_held(const checkpoint::Path& folder, std::uint64_t token);

/// Collective: ps 0 claims the job's folder, and every ps shows that it reaches the same one.
/// Returns this rank's disk, if it needs one. If it cannot be done, all throw one usage error.
[[nodiscard]] std::unique_ptr<DiskThread> open_disk(transport::World& world,
                                                    const Agreement& agreed);

}  // namespace shardwell::runtime
