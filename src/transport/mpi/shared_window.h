#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>

#include "transport/shared_memory/host_segments.h"

namespace shardwell::transport {

/// The MPI window that holds the segments of one host.
class SharedWindow {
 public:
  /// Collective over `comm`, of which `host` is this rank's part. Each arena gets `arena_bytes`, or
  /// less if shared memory is short. Null on every rank if one host cannot have the window.
  [[nodiscard]] static std::unique_ptr<SharedWindow> create(MPI_Comm comm, MPI_Comm host,
                                                            std::size_t arena_bytes);

  SharedWindow(MPI_Win window, MPI_Comm host, std::size_t arena_bytes);

  /// Collective. A window that is destroyed without this stays with MPI.
  void close();

  [[nodiscard]] const HostSegments& segments() const { return segments_; }

 private:
  MPI_Win window_;
  HostSegments segments_;
};

}  // namespace shardwell::transport
