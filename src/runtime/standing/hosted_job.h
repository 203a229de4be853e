#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/standing/job_run.h"

namespace shardwell::runtime {

/// A `JobRun` on a thread of its own, so that no job blocks another.
class HostedJob {
 public:
  /// As it was a moment ago.
  struct StatusSnapshot {
    wire::JobStatus status;
    std::size_t leavers = 0;
    std::string save_fault{};
    std::optional<Error> final_error{};  ///< Once the run has ended.
    bool is_unsaved = false;
    bool is_unloaded = false;  ///< Whether it has ended for being dormant.
  };

  HostedJob(const ServerConfig& server, transport::EventLoop& event_loop, wire::OpenJob job,
            std::optional<transport::Connection> ps_0);
  HostedJob(const HostedJob&) = delete;
  HostedJob& operator=(const HostedJob&) = delete;
  ~HostedJob() { fail({ErrorCategory::peer_lost, "a newer run has replaced this one"}); }

  [[nodiscard]] const wire::OpenJob& job() const { return job_; }
  [[nodiscard]] StatusSnapshot news();
  /// With its variables, unless the job is too busy to say.
  [[nodiscard]] wire::JobStatus status();

  // These return at once. `JobRun` describes them.
  void admit(PendingCall caller);
  void close(const Error& error);
  void fail(const Error& error);
  void note_earlier_leaver();

  /// Frees its memory if it is dormant, as it would by itself a little later. Waits a moment at
  /// most.
  void unload_if_dormant();

  /// False if it has not ended in this time.
  [[nodiscard]] bool await_end(wire::Duration time_limit);

 private:
  void post(std::function<void(JobRun&)> task);
  void run(const ServerConfig& server, transport::EventLoop& event_loop);
  [[nodiscard]] Error drive(JobRun& run);
  bool do_chores(JobRun& run);
  void unload_unless_called(JobRun& run);

  wire::OpenJob job_;
  std::optional<transport::Connection> ps_0_;
  transport::Doorbell bell_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::deque<PendingCall> callers_;
  std::deque<std::function<void(JobRun&)>> tasks_;
  StatusSnapshot news_;
  bool is_unloading_ = false;  // Only the job's thread uses it.
  std::jthread thread_;
};

}  // namespace shardwell::runtime
