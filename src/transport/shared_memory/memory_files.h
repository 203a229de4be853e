#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "transport/process_group.h"
#include "transport/shared_memory/host_segments.h"

namespace shardwell::transport {

/// The segments of one host for ranks that have no MPI. Each is an anonymous file of its rank,
/// which the others open through /proc. So it leaves nothing behind, and /dev/shm does not limit
/// it.
class MemoryFiles {
 public:
  /// Collective. `neighbours` are the ranks of this host. By default an arena is as large as the
  /// host's memory, and costs only what is used. Null on every rank if one cannot map a neighbour's
  /// file, as between containers that share only their host name.
  [[nodiscard]] static std::unique_ptr<MemoryFiles> create(ProcessGroup& world,
                                                           std::span<const wire::Rank> neighbours,
                                                           std::optional<std::size_t> arena_bytes);

  MemoryFiles() = default;
  MemoryFiles(const MemoryFiles&) = delete;
  MemoryFiles& operator=(const MemoryFiles&) = delete;
  ~MemoryFiles();

  [[nodiscard]] HostSegments segments() const { return HostSegments(mappings_); }

 private:
  std::vector<std::span<std::byte>> mappings_;
};

}  // namespace shardwell::transport
