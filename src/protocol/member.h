#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "client/client.h"
#include "protocol/liveness.h"
#include "server/server.h"

namespace shardwell::protocol {

/// Is told of the error that ends a job, on one rank, before any other rank can exit because of it.
using Reporter = std::function<void(const Error&)>;

/// A longer gap between two ticks is time in which this rank did not run. Schedulers suspend whole
/// jobs, so it says nothing about the others.
inline constexpr wire::Duration kLongestTick = std::chrono::milliseconds(300);

/// Turns whatever was thrown into an `Error`. `who` is named unless it already was one.
[[nodiscard]] Error current_error(const std::string& who, ErrorCategory otherwise);

/// One rank's whole side of the protocol: its client and its server, and how the job ends. It has
/// no thread, no clock and no I/O.
///
/// A rank that fails sends its error to ps 0, which reports the first that it gets and passes that
/// to every rank. So a job ends with one message, and with the same error everywhere. If only a
/// program has failed or a worker is lost, ps 0 has the job saved in between: a rescue.
///
/// In an elastic job a worker that fails, or breaks the protocol, ends only its own part.
class Member {
 public:
  /// `default_memory_limit` and `disk` are for the server.
  Member(const wire::Context& context, std::uint64_t default_memory_limit, checkpoint::Disk* disk,
         Reporter report);

  /// Any message but a `Round`.
  void receive(wire::Rank from, wire::Message&& message) noexcept;
  /// Does a bounded amount of work. False if there is none until the next event.
  bool advance() noexcept;
  /// Call it several times a second, with the time since the last call.
  void tick(wire::Duration elapsed) noexcept;

  /// Runs something on the job's behalf, unless that has failed. An exception ends the job.
  template <class Action>
  void attempt(Action action) noexcept {
    try {
      if (is_live()) action();
    } catch (...) {
      fail_with_current_exception();
    }
  }

  /// Starts to end the job with `error`. Keep driving until there is a `verdict`.
  void fail(const Error& error) noexcept;
  void fail_with_current_exception() noexcept;
  /// Like `fail`, for an error that leaves this rank able to take part in a rescue. `remembered` is
  /// as for `Job::abort`.
  void abort_program(const Error& error,
                     std::optional<std::span<const std::byte>> remembered = {}) noexcept;
  /// Asks ps 0 to have the job saved and stopped. A worker in an elastic job stops alone.
  void interrupt() noexcept;

  /// The error with which the job has ended, if it has failed.
  [[nodiscard]] const std::optional<Error>& verdict() const { return verdict_; }
  /// Whether every worker has left, and nothing more will come or is left to send.
  [[nodiscard]] bool is_stopped() const {
    return stop_ && stops_awaited_ == 0 &&
           (context_.port.backlog() == 0 || patience_ <= wire::Duration());
  }
  /// Once stopped: the error to end with if the job stopped early, as it was asked to.
  [[nodiscard]] std::optional<Error> interruption() const;

  /// Whether the server has worked since the last call.
  [[nodiscard]] bool take_served() { return std::exchange(has_served_, false); }

  [[nodiscard]] Liveness& liveness() { return liveness_; }
  [[nodiscard]] client::Client* client() { return client_ ? &*client_ : nullptr; }
  [[nodiscard]] server::Server* server() { return server_ ? &*server_ : nullptr; }

 private:
  [[nodiscard]] bool is_live() const { return !failure_ && !verdict_; }
  [[nodiscard]] bool is_coordinator() const {
    return context_.self == context_.roster.coordinator();
  }
  void receive(wire::Rank from, const wire::Stop& stop);
  void receive(const wire::Abort& abort);
  void receive(wire::Rank from, const wire::Interrupt& interrupt);
  void receive_from_guest(wire::Rank from, wire::Message&& message);
  [[nodiscard]] bool is_guest() const { return context_.settings.is_elastic && !server_; }
  /// False if there is none, and the job must fail at once.
  [[nodiscard]] bool start_rescue(wire::Rescue request);
  void end_wait_after_interrupt(wire::Duration elapsed);
  void lose(const std::vector<wire::Rank>& ranks);
  void mention_stall(wire::Duration elapsed);
  void announce_failure(const Error& error, bool is_reported) noexcept;
  bool conclude_failure() noexcept;

  wire::Context context_;
  Reporter report_;
  Liveness liveness_;
  std::optional<client::Client> client_;
  std::optional<server::Server> server_;

  wire::Duration stillness_{};  // Since anything but a beat came.
  bool has_served_ = false;
  bool has_interrupted_ = false;
  wire::Duration waited_since_interrupt_{};
  bool has_asked_for_rescue_ = false;
  std::optional<Error> rescued_from_;  // On ps 0: what the job ends with once it is saved.
  std::optional<wire::Stop> stop_;
  std::size_t stops_awaited_;
  std::optional<Error> failure_;  // Known here, and not yet settled with the other ranks.
  wire::Duration patience_{};     // That is left for settling it, or for the last message to leave.
  std::optional<Error> verdict_;
};

}  // namespace shardwell::protocol
