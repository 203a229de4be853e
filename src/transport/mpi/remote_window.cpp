#include "transport/mpi/remote_window.h"

#include <algorithm>
#include <utility>

#include "transport/mpi/mpi_calls.h"

namespace shardwell::transport {

std::unique_ptr<RemoteWindow> RemoteWindow::create(MPI_Comm comm, std::span<std::byte> arena) {
  MPI_Win window = MPI_WIN_NULL;
  const int code = MPI_Win_create(arena.data(), static_cast<MPI_Aint>(arena.size()), 1,
                                  MPI_INFO_NULL, comm, &window);
  // Freeing is collective, so a window that only some ranks have is left with MPI.
  if (!holds_everywhere(comm, code == MPI_SUCCESS)) return nullptr;
  if (!holds_everywhere(comm, is_unified(window))) {
    check(MPI_Win_free(&window), "MPI_Win_free");
    return nullptr;
  }
  return std::make_unique<RemoteWindow>(window);
}

RemoteWindow::RemoteWindow(MPI_Win window) : window_(window) {
  check(MPI_Win_set_errhandler(window_, MPI_ERRORS_RETURN), "MPI_Win_set_errhandler");
  check(MPI_Win_lock_all(MPI_MODE_NOCHECK, window_), "MPI_Win_lock_all");
}

void RemoteWindow::close() {
  check(MPI_Win_unlock_all(window_), "MPI_Win_unlock_all");
  check(MPI_Win_free(&window_), "MPI_Win_free");
}

void RemoteWindow::get(wire::Rank owner, std::uint64_t offset, std::span<std::byte> into,
                       std::function<void()> done) {
  if (spare_.empty()) spare_.emplace_back();
  Read& read = spare_.front();
  if (read.landing.size() < into.size()) read.landing.resize(into.size());
  read.into = into;
  read.done = std::move(done);
  const auto count = static_cast<int>(into.size());  // One chunk at most.
  check(MPI_Rget(read.landing.data(), count, MPI_BYTE, static_cast<int>(owner),
                 static_cast<MPI_Aint>(offset), count, MPI_BYTE, window_, &read.request),
        "MPI_Rget");
  reads_.splice(reads_.end(), spare_, spare_.begin());
}

bool RemoteWindow::poll() {
  bool has_ended_any = false;
  for (auto next = reads_.begin(); next != reads_.end();) {
    const auto read = next++;
    if (!has_landed(*read)) continue;
    std::ranges::copy(std::span(read->landing).first(read->into.size()), read->into.begin());
    spare_.splice(spare_.begin(), reads_, read);
    std::exchange(read->done, nullptr)();
    has_ended_any = true;
  }
  return has_ended_any;
}

bool RemoteWindow::has_landed(Read& read) try {
  return read.done && is_complete(read.request);
} catch (...) {
  read.done = nullptr;  // The request may be null by now, and that would test as complete.
  throw;
}

void RemoteWindow::publish() { check(MPI_Win_sync(window_), "MPI_Win_sync"); }

}  // namespace shardwell::transport
