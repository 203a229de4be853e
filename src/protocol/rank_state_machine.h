#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "client/client.h"
#include "protocol/failure_detector.h"
#include "server/server.h"

namespace shardwell::protocol {

/// Receives the error that ends a job. It is called on one rank, before any rank exits.
using ErrorReporter = std::function<void(const Error&)>;

/// A longer gap between two ticks means that this rank was suspended. Schedulers suspend whole
/// jobs, so such a gap must not count towards the other ranks' timeouts.
inline constexpr wire::Duration kLongestTick = std::chrono::milliseconds(300);

/// Converts the exception being handled to an `Error`, and names `who` if it was not one already.
[[nodiscard]] Error current_error(const std::string& who, ErrorCategory otherwise);

/// One rank's side of the protocol: its client, its server, and how the job ends. It has no
/// threads, clocks or I/O.
///
/// A rank that fails sends its error to ps 0, which reports the first one and forwards it to every
/// rank. So a job ends with one message, and with the same error everywhere. If only a program has
/// failed or a worker is lost, ps 0 first makes an emergency save.
///
/// In an elastic job, a worker that fails or violates the protocol is only removed from the job.
class RankStateMachine {
 public:
  /// `default_memory_limit` and `disk` are for the server.
  RankStateMachine(const wire::JobContext& context, std::uint64_t default_memory_limit,
                   checkpoint::AsyncDisk* disk, ErrorReporter report);

  /// Any message but a `Round`.
  void receive(wire::Rank from, wire::Message&& message) noexcept;
  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool advance() noexcept;
  /// Call it several times a second, with the time since the last call.
  void tick(wire::Duration elapsed) noexcept;

  /// Runs `action` unless the job has failed. An exception from it fails the job.
  template <class Action>
  void attempt(Action action) noexcept {
    try {
      if (is_live()) action();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// Starts to end the job with `error`. Keep calling `advance` until there is a final error.
  void fail(const Error& error) noexcept;
  void fail_with_current_exception() noexcept;
  /// Like `fail`, for an error of the program, after which this rank can still help with an
  /// emergency save. `remembered` is as for `Job::abort`.
  void abort_program(const Error& error,
                     std::optional<std::span<const std::byte>> remembered = {}) noexcept;
  /// Asks ps 0 to have the job saved and stopped. A worker in an elastic job stops alone.
  void interrupt() noexcept;

  /// The error with which the job has ended, if it has failed.
  [[nodiscard]] const std::optional<Error>& final_error() const { return final_error_; }
  /// Whether the job has ended normally, and no message is left to send or to receive.
  [[nodiscard]] bool is_stopped() const {
    return stop_ && stops_awaited_ == 0 &&
           (context_.port.backlog() == 0 || time_left_ <= wire::Duration());
  }
  /// Returns an `interrupted` error if the job was stopped early. REQUIRES: `is_stopped()`.
  [[nodiscard]] std::optional<Error> interruption() const;

  /// Whether the server has worked since the last call.
  [[nodiscard]] bool take_served() { return std::exchange(has_served_, false); }

  [[nodiscard]] FailureDetector& failure_detector() { return failure_detector_; }
  [[nodiscard]] client::Client* client() { return client_ ? &*client_ : nullptr; }
  [[nodiscard]] server::Server* server() { return server_ ? &*server_ : nullptr; }

 private:
  [[nodiscard]] bool is_live() const { return !failure_ && !final_error_; }
  [[nodiscard]] bool is_coordinator() const {
    return context_.self == context_.roster.coordinator();
  }
  void receive(wire::Rank from, const wire::Stop& stop);
  void receive(const wire::Abort& abort);
  void receive(wire::Rank from, const wire::Interrupt& interrupt);
  void receive_from_elastic_worker(wire::Rank from, wire::Message&& message);
  [[nodiscard]] bool is_elastic_worker() const { return context_.settings.is_elastic && !server_; }
  /// Returns false if there is nothing to save, so that the job must fail at once.
  [[nodiscard]] bool start_emergency_save(wire::EmergencySave request);
  void end_wait_after_interrupt(wire::Duration elapsed);
  void lose(const std::vector<wire::Rank>& ranks);
  void mention_stall(wire::Duration elapsed);
  void announce_failure(const Error& error, bool is_reported) noexcept;
  bool conclude_failure() noexcept;

  wire::JobContext context_;
  ErrorReporter report_;
  FailureDetector failure_detector_;
  std::optional<client::Client> client_;
  std::optional<server::Server> server_;

  wire::Duration idle_for_{};  // Since the last message that was not a heartbeat.
  bool has_served_ = false;
  bool has_interrupted_ = false;
  wire::Duration waited_since_interrupt_{};
  bool has_asked_to_save_ = false;
  std::optional<Error> error_after_save_;  // On ps 0: what the job ends with once it is saved.
  std::optional<wire::Stop> stop_;
  std::size_t stops_awaited_;
  std::optional<Error> failure_;  // A local error that ps 0 has not confirmed yet.
  wire::Duration time_left_{};    // For that confirmation, or for the last message to leave.
  std::optional<Error> final_error_;
};

}  // namespace shardwell::protocol
