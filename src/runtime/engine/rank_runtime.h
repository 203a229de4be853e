#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/bootstrap/rendezvous.h"
#include "runtime/engine/progress_engine.h"

namespace shardwell::runtime {

/// One rank of a running job: its progress engine, and the threads that take turns to drive it.
///
/// A caller that waits drives the engine itself, so a blocking call never changes threads. While
/// the program runs its own code, a background thread serves and continues asynchronous calls.
class RankRuntime : public std::enable_shared_from_this<RankRuntime> {
 public:
  struct ErrorPolicy {
    ErrorReporter report = [](const Error& /*error*/) {};
    /// Whether the job is all that the process does. The process then exits if the job has failed
    /// and the program does not return, or if shutdown hangs.
    bool owns_process = false;
  };

  /// Locks the engine for one API call, for as long as this object lives.
  class ApiCall {
   public:
    /// Throws if the job has ended. Its time counts as `activity` or, by default, as what it waits
    /// for.
    explicit ApiCall(RankRuntime& node, Activity activity = Activity::compute);
    ApiCall(const ApiCall&) = delete;
    ApiCall& operator=(const ApiCall&) = delete;
    ~ApiCall();

    void interrupt() const;
    [[nodiscard]] Timing timing() const { return node_.engine_.timeline().timing(); }
    client::Client* operator->() const { return &node_.engine_.client(); }

    /// These throw if the job fails first.
    void wait(const client::Operation& operation) const;
    void wait_for_commit() const { wait_while(&client::Client::is_committing); }
    void wait_while(bool (client::Client::*is_busy)() const) const;
    /// Polls once, and returns whether the operation is done.
    [[nodiscard]] bool test(const client::Operation& operation) const;

   private:
    RankRuntime& node_;
    mutable std::unique_lock<std::mutex> lock_;
  };

  /// Collective: connects the ranks that have bootstrapped.
  RankRuntime(BootstrapState bootstrapped, ErrorPolicy policy);
  RankRuntime(const RankRuntime&) = delete;
  RankRuntime& operator=(const RankRuntime&) = delete;
  ~RankRuntime() { stop_background(); }

  /// Waits until a resumed job's variables are restored. Throws if the job fails first.
  void begin();

  /// Leaves, drives the engine until the job ends, and closes the world. Throws if the job failed.
  void finish();

  /// Ends the job with `error` unless it has ended. Returns the error that all ranks were given.
  /// `remembered` is as for `Job::abort`.
  Error abort(const Error& error, std::optional<std::span<const std::byte>> remembered) noexcept;

  // These never change, and need no lock.
  [[nodiscard]] const wire::JobContext& context() const { return engine_.context(); }
  [[nodiscard]] Role role() const { return context().roster.role(context().self); }
  [[nodiscard]] std::string describe() const { return context().roster.describe(context().self); }
  [[nodiscard]] std::string_view transport() const { return transport_; }
  [[nodiscard]] const Resumed& resumed() const { return resumed_; }
  [[nodiscard]] int worker_count() const {
    return static_cast<int>(bootstrapped_.job_config.workers);
  }
  /// Once the job has ended: whether this worker should stop, and the last step that it knows of.
  [[nodiscard]] bool was_asked_to_stop() { return engine_.client().should_stop() || is_signalled_; }
  [[nodiscard]] std::uint64_t last_step() {
    return std::max(resumed_.step, engine_.client().last_step());
  }

 private:
  [[nodiscard]] std::unique_lock<std::mutex> take_over();
  void hand_over() noexcept;
  /// `lock` is the caller's on the engine, or is empty once the background thread has stopped.
  void drive(const std::function<bool()>& done, std::unique_lock<std::mutex>& lock);
  [[nodiscard]] bool is_interrupted_by_program(std::unique_lock<std::mutex>& lock);
  /// Returns how long to sleep: `polling` if nothing will ring the doorbell.
  [[nodiscard]] Clock::duration sleep_time(bool must_poll, Clock::duration polling) const;
  void throw_if_failed() const;
  const SignalCatcher* keep_signals_if_wanted();
  void end();
  void run_background();
  void stop_background();

  ErrorPolicy policy_;
  BootstrapState bootstrapped_;
  std::string transport_;
  Resumed resumed_;
  std::mutex mutex_;  // Guards the engine and the flags.
  ProgressEngine engine_;
  bool ended_ = false;
  bool is_signalled_ = false;
  bool background_stops_ = false;
  Clock::time_point background_wakes_at_;  // At the latest.
  std::atomic<bool> caller_wants_engine_ = false;
  std::thread background_;
  std::jthread heartbeat_;
  std::shared_ptr<RankRuntime> immortal_;
};

}  // namespace shardwell::runtime
