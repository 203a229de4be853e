#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shardwell/error.h"
#include "shardwell/export.h"
#include "shardwell/options.h"
#include "shardwell/worker.h"

namespace shardwell {

/// An `MPI_Comm`, in a form that needs no MPI header. Make one with <shardwell/mpi.h>.
struct Communicator {
  std::int64_t fortran_handle = 0;
};

/// The ranks of a launcher that has no MPI, such as torchrun. Those of one host share memory. Hosts
/// talk over TLS, with a secret that rank 0 draws and passes through `concatenate`.
struct Launcher {
  /// The name or IPv4 address by which the other ranks reach this one. Unless that is a loopback
  /// address, the rank listens on every interface.
  std::string address;
  int rank = 0;
  int size = 1;
  /// Collective: returns the bytes of all ranks, joined in rank order. It is called while the job
  /// starts and finishes.
  std::function<std::vector<std::byte>(std::span<const std::byte>)> concatenate;
};

/// This rank's part in a job, for programs that want more control than `run` gives.
///
/// Every rank constructs one and then calls `finish`; in between, workers train. Errors are
/// thrown, on every rank, and not printed. The exception is a rank that MPI keeps waiting past
/// `Options::timeout`, which can only say so and exit.
class SHARDWELL_API Job {
 public:
  /// Joins all ranks that the launcher started; a process started alone plays both roles. Given
  /// `Options::connect` or `TF_CONFIG` it joins those servers instead; after a `peer_lost` error a
  /// new `Job` joins them again.
  ///
  /// Starts MPI if nobody has, and then also finalizes it. A program that calls MPI itself, or runs
  /// several jobs, starts MPI itself. Below `MPI_THREAD_MULTIPLE` shardwell then calls MPI only
  /// inside its own calls, so transfers by message do not overlap with compute, and
  /// between hosts nobody can tell whether this rank is lost.
  ///
  /// MPI's own rules hold. If this has started MPI, finish on the same thread. Below
  /// `MPI_THREAD_SERIALIZED`, use the job only on MPI's main thread. A job that has failed may
  /// leave transfers under way, so then call `MPI_Abort` or exit, and not `MPI_Finalize`.
  explicit Job(const Options& options = {});

  /// Joins the ranks of `communicator`, which is duplicated and otherwise left alone.
  Job(const Options& options, Communicator communicator);

  /// Joins the ranks of another launcher. MPI is not started.
  Job(const Options& options, Launcher launcher);

  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  Job(Job&&) = delete;
  Job& operator=(Job&&) = delete;

  /// Finishes the job, or aborts it if an exception is on its way. Call `finish` to see errors.
  ~Job();

  [[nodiscard]] Role role() const noexcept;
  [[nodiscard]] bool is_worker() const noexcept {
    return role() == Role::worker || role() == Role::colocated;
  }

  /// Throws a usage error unless this rank `is_worker`.
  [[nodiscard]] Worker& worker();

  /// On an evaluator: waits for the job's next checkpoint, and loads it into a private job in this
  /// process. Declare variables on its one worker as the trainer does; `resumed` has the step. It
  /// lasts until the next call. Null once the job has ended and its last checkpoint has been given.
  [[nodiscard]] Worker* next_checkpoint();

  /// A worker leaves. Every rank then serves or sleeps until the last worker has left, and the job
  /// is saved. Throws an `interrupted` error if it stopped early.
  void finish();

  /// Ends the job on every rank with `error`, unless it has already failed. The ps ranks first save
  /// its last whole step, if it has a folder.
  void abort(const Error& error) noexcept;

  /// The same for a worker of a job with `Checkpoints::manual`. `bytes` are on the host, and are
  /// what it would give `Worker::checkpoint` after its last commit.
  void abort(const Error& error, std::span<const std::byte> bytes) noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Runs a whole job and returns the exit status for `main`. Workers enter `body`; ps ranks serve
/// until the last worker has returned from it.
///
/// An exception on any rank ends the job: one rank prints it, and all return its exit status. A
/// process that is still inside `body` five seconds later exits with that status.
///
/// On standing servers an exception ends only this worker's part. If a server is lost, the worker
/// connects again and enters `body` anew, where `Worker::resumed` says.
///
/// An evaluator enters `evaluate` with each `Job::next_checkpoint`, at the lowest priority.
[[nodiscard]] SHARDWELL_API int run(const Options& options,
                                    const std::function<void(Worker&)>& body,
                                    const std::function<void(Worker&)>& evaluate = {});

/// For a language that handles signals only between its own instructions, as Python does. While a
/// call keeps the process's main thread waiting, it calls `check` ten times a second, which may use
/// the job. If that returns true, the job is aborted with an `interrupted` error. Null is for none.
SHARDWELL_API void set_interrupt_check(bool (*check)()) noexcept;

}  // namespace shardwell
