#pragma once

#include <chrono>
#include <optional>

#include "client/client.h"
#include "runtime/rendezvous.h"
#include "runtime/thread_crew.h"
#include "server/server.h"
#include "transport/endpoint.h"
#include "transport/round_runner.h"

namespace shardwell::runtime {

using Clock = std::chrono::steady_clock;

/// Turns whatever was thrown into an `Error`. `who` is named unless it already was one.
[[nodiscard]] Error current_error(const std::string& who, ErrorCategory otherwise);

/// Joins one rank's client and server to its endpoint, and knows how the job ends. Not thread-safe.
///
/// A rank that fails sends its error to ps 0, which reports the first that it gets and passes that
/// to every rank. So a job ends with one message, and with the same error everywhere.
class Engine {
 public:
  Engine(const Agreement& agreement, Connections connections, Reporter report);

  /// Does a bounded amount of work. False if there is none until the next event.
  bool poll() noexcept;

  /// Starts to end the job with `error`. Keep polling until there is a `verdict`.
  void fail(const Error& error) noexcept;

  /// The error with which the job has ended, if it has failed.
  [[nodiscard]] const std::optional<Error>& verdict() const { return verdict_; }
  /// Whether every worker has left, and our last message and round too.
  [[nodiscard]] bool is_stopped() const {
    return stopped_ && endpoint_.backlog() == 0 && (!rounds_ || rounds_->is_idle());
  }

  /// Lets go of NCCL, and ends what it has under way.
  void disconnect_gpus() noexcept { rounds_.reset(); }

  /// Whether the last `poll` found the GPU unfinished. It rings no bell when it is done.
  [[nodiscard]] bool awaits_gpu() const { return awaits_gpu_; }

  /// How long it is since there was work.
  [[nodiscard]] Clock::duration idle_time() const { return Clock::now() - last_work_; }

  /// On ps 0: says who is waited for, once, if the job has been still for long.
  void mention_stall();

  [[nodiscard]] const wire::Context& context() const { return context_; }
  [[nodiscard]] transport::Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] client::Client& client() { return client_.value(); }
  /// Whether anything can need this rank while the program runs its own code.
  [[nodiscard]] bool has_duties() const { return server_ || !client_->is_idle(); }

 private:
  void deliver(wire::Rank from, wire::Message&& message) noexcept;
  void receive(const wire::Abort& abort);
  void receive(wire::Round round);
  void fail_with_current_exception() noexcept;
  void conclude_failure() noexcept;
  [[nodiscard]] bool is_coordinator() const {
    return context_.self == context_.roster.coordinator();
  }

  transport::Endpoint endpoint_;
  ThreadCrew crew_;
  wire::Context context_;
  Reporter report_;
  transport::Deliver deliver_;
  std::optional<client::Client> client_;
  std::optional<server::Server> server_;
  std::optional<transport::RoundRunner> rounds_;
  bool awaits_gpu_ = false;

  Clock::time_point last_work_ = Clock::now();
  Clock::time_point stall_mentioned_{};
  bool stopped_ = false;
  std::optional<Error> failure_;  // Known here, and not yet settled with the other ranks.
  Clock::time_point failure_deadline_{};
  std::optional<Error> verdict_;
};

}  // namespace shardwell::runtime
