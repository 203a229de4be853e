#pragma once

#include <deque>
#include <optional>

#include "runtime/engine.h"
#include "runtime/standing/guest_list.h"
#include "runtime/standing/site.h"
#include "transport/socket_channel.h"
#include "transport/switchboard.h"

namespace shardwell::runtime {

/// A request, with the connection that waits for its answer.
struct Caller {
  transport::Connection connection;
  wire::Call call;
};

/// One run of a job on one standing server: the same engine as under MPI, on sockets. When any two
/// ps processes lose each other the run ends on all, and the next starts from the checkpoint. Not
/// thread-safe.
class JobRun {
 public:
  /// On ps 0 this has the other ps ranks open the job; on those `ps_0` is its connection, which is
  /// answered. Throws if the run cannot begin.
  JobRun(const Site& site, transport::Switchboard& switchboard, const wire::OpenJob& job,
         transport::Connection* ps_0, transport::Doorbell& bell);
  JobRun(const JobRun&) = delete;
  JobRun& operator=(const JobRun&) = delete;
  JobRun(JobRun&&) = delete;
  JobRun& operator=(JobRun&&) = delete;
  ~JobRun();

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool poll();
  [[nodiscard]] const std::optional<Error>& verdict() const { return engine_.verdict(); }

  /// Whether the variables are back from the checkpoint. Until then no worker may be admitted.
  [[nodiscard]] bool has_begun() const { return !is_ps_0() || first_step_.has_value(); }
  /// Takes an `Enlist` or a `Pass`. Throws if it is refused.
  void admit(Caller& caller);

  /// Saves the job and ends the run. On ps 0 it ends with `error`.
  void close(const Error& error);
  void fail(const Error& error) { engine_.member().fail(error); }

  /// Whether the job is saved and has no workers. Only ps 0 of a multi-job server says so.
  [[nodiscard]] bool is_dormant() {
    return is_ps_0() && !site_.one_job_patience && has_begun() && coordinator().is_dormant();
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
    return is_ps_0() && site_.out && has_begun() && !coordinator().has_closed();
  }
  [[nodiscard]] std::size_t leavers() { return is_ps_0() ? coordinator().leavers() : 0; }

 private:
  struct Tally {
    Clock::time_point time;
    std::uint64_t steps = 0;
    std::uint64_t samples = 0;
  };

  [[nodiscard]] bool is_ps_0() const { return site_.index == 0; }
  [[nodiscard]] server::Coordinator& coordinator() {
    return engine_.member().server()->coordinator();
  }
  [[nodiscard]] Connections connect(transport::Switchboard& switchboard,
                                    transport::Connection* ps_0, transport::Doorbell& bell);
  [[nodiscard]] wire::Pass enlist(const wire::Enlist& enlist);

  const Site& site_;
  wire::OpenJob job_;
  Agreement agreement_;
  transport::SocketChannel* channel_ = nullptr;
  Engine engine_;
  GuestList guests_;
  std::optional<std::uint64_t> first_step_;
  std::deque<Tally> tallies_;  // Of the last few seconds.
};

}  // namespace shardwell::runtime
