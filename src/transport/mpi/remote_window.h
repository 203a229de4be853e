#pragma once

#include <mpi.h>

#include <list>
#include <memory>
#include <vector>

#include "transport/rma_reader.h"

namespace shardwell::transport {

/// An MPI window over every rank's memory, for `MPI_Rget`. One passive-target epoch spans the job:
/// the protocol, not a lock, keeps readers and writers apart.
///
/// A get cannot be cancelled, so it lands in our own buffer, and `poll` copies it on. The caller's
/// buffer is therefore free as soon as a job has failed.
class RemoteWindow final : public RmaReader {
 public:
  /// Collective. Null on every rank if MPI cannot make the window on one of them.
  [[nodiscard]] static std::unique_ptr<RemoteWindow> create(MPI_Comm comm,
                                                            std::span<std::byte> arena);

  explicit RemoteWindow(MPI_Win window);

  /// Collective. A window that is destroyed without this stays with MPI.
  void close();

  void get(wire::Rank owner, std::uint64_t offset, std::span<std::byte> into,
           std::function<void()> done) override;
  bool poll() override;
  void publish() override;

 private:
  struct Read {
    MPI_Request request = MPI_REQUEST_NULL;
    std::vector<std::byte> landing;
    std::span<std::byte> into;
    std::function<void()> done;
  };

  [[nodiscard]] static bool has_landed(Read& read);

  MPI_Win window_;
  std::list<Read> reads_;
  std::list<Read> spare_;
};

}  // namespace shardwell::transport
