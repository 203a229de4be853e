#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "transport/shared_memory/doorbell.h"
#include "transport/shared_memory/ring_buffer.h"

namespace shardwell::transport {

/// The shared-memory window of one host. Each rank's segment has its doorbell, a ring buffer from
/// each other rank, and its memory for shards and pushes.
class SharedWindow {
 public:
  /// Collective over `comm`, of which `host` is this rank's part. Each arena gets `arena_bytes`, or
  /// less if shared memory is short. Null on every rank if one host cannot have the window.
  [[nodiscard]] static std::unique_ptr<SharedWindow> create(MPI_Comm comm, MPI_Comm host,
                                                            std::size_t arena_bytes);

  SharedWindow(MPI_Win window, MPI_Comm host, std::size_t arena_bytes);

  /// Collective. A window that is destroyed without this stays with MPI.
  void close();

  // These take ranks within the host.
  [[nodiscard]] Doorbell& doorbell(std::size_t rank) const;
  [[nodiscard]] RingBuffer ring(std::size_t from, std::size_t to) const;
  [[nodiscard]] std::span<std::byte> arena(std::size_t rank) const;

 private:
  MPI_Win window_;
  std::vector<std::span<std::byte>> segments_;
};

}  // namespace shardwell::transport
