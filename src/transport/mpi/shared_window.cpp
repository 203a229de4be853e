#include "transport/mpi/shared_window.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "transport/mpi/mpi_calls.h"
#include "transport/window_allocator.h"

namespace shardwell::transport {
namespace {

constexpr std::size_t kPage = kSegmentAlignment;
constexpr std::size_t kNoWholePage = 64;

/// Collective: this rank's share of half the host's free shared memory. When Open MPI cannot make
/// the file, one rank gets an error and the others hang, so we never ask for more than there is.
std::size_t fair_share(MPI_Comm host) {
  struct statvfs space {};
  std::uint64_t bytes = statvfs("/dev/shm", &space) == 0 ? space.f_bavail * space.f_frsize : 0;
  check(MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_MIN, host), "MPI_Allreduce");
  return bytes / 2 / static_cast<std::size_t>(size_of(host));
}

}  // namespace

std::unique_ptr<SharedWindow> SharedWindow::create(MPI_Comm comm, MPI_Comm host,
                                                   std::size_t arena_bytes) {
  const std::size_t control = HostSegments::control_bytes(static_cast<std::size_t>(size_of(host)));
  // MPI promises no alignment, hence the page. Given whole pages, MPICH would look for an address
  // that is free on every rank, with a system call for each page: over a second for 10 GB.
  const std::size_t overhead = control + kPage + kNoWholePage;
  const std::size_t share = fair_share(host);
  if (!holds_everywhere(comm, share >= overhead)) return nullptr;
  arena_bytes = std::min(arena_bytes, share - overhead) / kPage * kPage;

  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  const int code = MPI_Win_allocate_shared(static_cast<MPI_Aint>(overhead + arena_bytes), 1,
                                           MPI_INFO_NULL, host, static_cast<void*>(&base), &window);
  if (!holds_everywhere(comm, code == MPI_SUCCESS)) return nullptr;

  auto shared = std::make_unique<SharedWindow>(window, host, arena_bytes);
  const auto own = shared->segments_.control(static_cast<std::size_t>(rank_in(host)));
  const bool usable = is_unified(window) && reserve_pages(own);
  check(MPI_Win_sync(window), "MPI_Win_sync");
  if (!holds_everywhere(comm, usable)) {
    shared->close();
    return nullptr;
  }
  check(MPI_Win_sync(window), "MPI_Win_sync");  // From here on, atomics order all accesses.
  return shared;
}

SharedWindow::SharedWindow(MPI_Win window, MPI_Comm host, std::size_t arena_bytes)
    : window_(window) {
  check(MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN), "MPI_Win_set_errhandler");
  check(MPI_Win_lock_all(MPI_MODE_NOCHECK, window_), "MPI_Win_lock_all");
  const int ranks = size_of(host);
  const std::size_t bytes =
      HostSegments::control_bytes(static_cast<std::size_t>(ranks)) + arena_bytes;
  std::vector<std::span<std::byte>> segments;
  for (int rank = 0; rank < ranks; ++rank) {
    MPI_Aint size = 0;
    int unit = 0;
    void* base = nullptr;
    check(MPI_Win_shared_query(window_, rank, &size, &unit, static_cast<void*>(&base)),
          "MPI_Win_shared_query");
    // Mappings start on a page, so every process rounds a segment up to the same byte.
    auto space = static_cast<std::size_t>(size);
    segments.emplace_back(static_cast<std::byte*>(std::align(kPage, bytes, base, space)), bytes);
  }
  segments_ = HostSegments(std::move(segments));
}

void SharedWindow::close() {
  check(MPI_Win_unlock_all(window_), "MPI_Win_unlock_all");
  check(MPI_Win_free(&window_), "MPI_Win_free");
}

}  // namespace shardwell::transport
