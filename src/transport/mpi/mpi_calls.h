#pragma once

#include <mpi.h>

#include <array>
#include <span>
#include <string>

#include "shardwell/error.h"

// Small wrappers around MPI calls.

namespace shardwell::transport {

[[nodiscard]] inline std::string mpi_error_text(int code) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return {text.data(), static_cast<std::size_t>(length)};
}

/// Throws the error that an MPI call has returned.
inline void check(int code, const char* call) {
  if (code != MPI_SUCCESS) {
    throw Error(ErrorCategory::peer_lost, std::string(call) + " failed: " + mpi_error_text(code));
  }
}

/// Tests a request, which also lets MPI make progress.
[[nodiscard]] inline bool is_complete(MPI_Request& request) {
  int complete = 0;
  check(MPI_Test(&request, &complete, MPI_STATUS_IGNORE), "MPI_Test");
  return complete != 0;
}

[[nodiscard]] inline bool are_complete(std::span<MPI_Request> requests) {
  int complete = 0;
  check(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &complete,
                    MPI_STATUSES_IGNORE),
        "MPI_Testall");
  return complete != 0;
}

/// Collective: whether `holds` on every rank.
[[nodiscard]] inline bool holds_everywhere(MPI_Comm comm, bool holds) {
  int all = holds ? 1 : 0;
  check(MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, comm), "MPI_Allreduce");
  return all != 0;
}

[[nodiscard]] inline int size_of(MPI_Comm comm) {
  int size = 0;
  check(MPI_Comm_size(comm, &size), "MPI_Comm_size");
  return size;
}

[[nodiscard]] inline int rank_in(MPI_Comm comm) {
  int rank = 0;
  check(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
  return rank;
}

/// Whether loads and stores see a window's memory as remote accesses do. We rely on that.
[[nodiscard]] inline bool is_unified(MPI_Win window) {
  int* model = nullptr;
  int found = 0;
  check(MPI_Win_get_attr(window, MPI_WIN_MODEL, static_cast<void*>(&model), &found),
        "MPI_Win_get_attr");
  return found != 0 && *model == MPI_WIN_UNIFIED;
}

}  // namespace shardwell::transport
