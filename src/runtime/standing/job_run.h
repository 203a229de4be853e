#pragma once

#include <deque>
#include <optional>

#include "runtime/engine/progress_engine.h"
#include "runtime/standing/server_config.h"
#include "runtime/standing/worker_membership.h"
#include "transport/socket/event_loop.h"
#include "transport/socket/socket_channel.h"

namespace shardwell::runtime {

/// A request, with the connection that waits for its answer.
struct PendingCall {
  transport::Connection connection;
  wire::ServerCall call;
};

/// One run of a job on one standing server: the same engine as under MPI, on sockets. When any two
/// ps processes lose each other the run ends on all, and the next starts from the checkpoint. Not
/// thread-safe.
class JobRun {
 public:
  /// On ps 0 this has the other ps ranks open the job; on those `ps_0` is its connection, which is
  /// answered. Throws if the run cannot begin.
  JobRun(const ServerConfig& server, transport::EventLoop& event_loop, const wire::OpenJob& job,
         transport::Connection* ps_0, transport::Doorbell& bell);
  JobRun(const JobRun&) = delete;
  JobRun& operator=(const JobRun&) = delete;
  ~JobRun();

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool poll();
  [[nodiscard]] const std::optional<Error>& final_error() const { return engine_.final_error(); }

  /// Whether the variables are back from the checkpoint. Until then no worker may be admitted.
  [[nodiscard]] bool has_begun() const { return !is_ps_0() || first_step_.has_value(); }
  /// Takes an `Enlist` or a `Pass`. Throws if it is refused.
  void admit(PendingCall& caller);

  /// Saves the job and ends the run. On ps 0 it ends with `error`.
  void close(const Error& error);
  void fail(const Error& error) { engine_.state_machine().fail(error); }

  /// Whether the job is saved and has no workers. Only ps 0 of a multi-job server says so.
  [[nodiscard]] bool is_dormant() {
    return is_ps_0() && !server_.one_job_timeout && has_begun() && coordinator().is_dormant();
  }
  /// Ends the run if so, and says whether it has.
  bool unload_if_dormant();
  /// Has evaluators see the job as one whose workers have left.
  void note_earlier_leaver() { coordinator().note_earlier_leaver(); }
  /// Why its last save failed, if it did.
  [[nodiscard]] std::string save_fault() { return is_ps_0() ? coordinator().save_fault() : ""; }

  [[nodiscard]] wire::JobStatus status(bool lists_variables);
  /// Whether the run has ended without the final save that ps 0 should have made.
  [[nodiscard]] bool is_unsaved() {
    return is_ps_0() && server_.out && has_begun() && !coordinator().has_closed();
  }
  [[nodiscard]] std::size_t leavers() { return is_ps_0() ? coordinator().leavers() : 0; }

 private:
  struct RateSample {
    Clock::time_point time;
    std::uint64_t steps = 0;
    std::uint64_t samples = 0;
  };

  [[nodiscard]] bool is_ps_0() const { return server_.index == 0; }
  [[nodiscard]] server::Coordinator& coordinator() {
    return engine_.state_machine().server()->coordinator();
  }
  [[nodiscard]] Connections connect(transport::EventLoop& event_loop, transport::Connection* ps_0,
                                    transport::Doorbell& bell);
  [[nodiscard]] wire::JoinToken join(const wire::JoinRequest& join);

  const ServerConfig& server_;
  wire::OpenJob job_;
  JobConfig job_config_;
  transport::SocketChannel* channel_ = nullptr;
  ProgressEngine engine_;
  WorkerMembership membership_;
  std::optional<std::uint64_t> first_step_;
  std::deque<RateSample> rate_samples_;  // Of the last few seconds.
};

}  // namespace shardwell::runtime
