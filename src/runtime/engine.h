#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include "protocol/member.h"
#include "runtime/rendezvous.h"
#include "runtime/signals.h"
#include "runtime/thread_crew.h"
#include "runtime/timeline.h"
#include "transport/endpoint.h"
#include "transport/round_runner.h"

namespace shardwell::runtime {

using Clock = std::chrono::steady_clock;

/// Drives one rank's state machine with its endpoint, its disk, its GPU and the clock. Not
/// thread-safe.
class Engine {
 public:
  /// `signals` may be null.
  Engine(const Agreement& agreement, Connections connections, const SignalCatcher* signals,
         Reporter report);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  Engine(Engine&&) = delete;
  Engine& operator=(Engine&&) = delete;
  ~Engine() { close_disk(); }

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool poll() noexcept;

  /// Counts the starts and ends of polls, so it is odd during one. Any thread may call it.
  [[nodiscard]] std::uint64_t edges() const { return edges_.load(std::memory_order_relaxed); }

  /// The error with which the job has ended, if it has failed.
  [[nodiscard]] const std::optional<Error>& verdict() const { return member_.verdict(); }
  /// Whether the job has ended normally, and our last message and NCCL round are done.
  [[nodiscard]] bool is_stopped() const {
    return member_.is_stopped() && (!rounds_ || rounds_->is_idle());
  }

  /// Lets go of NCCL, and ends what it has under way.
  void disconnect_gpus() noexcept { rounds_.reset(); }
  void close_disk() {
    if (disk_) disk_->close();
  }

  /// Whether the last `poll` found GPU work unfinished. That wakes no thread, so poll again soon.
  [[nodiscard]] bool awaits_gpu() const { return awaits_gpu_; }

  /// How long the engine has been idle, measured from the first such call after its last work.
  [[nodiscard]] Clock::duration idle_time();
  void restart_idle_time() { idle_since_.reset(); }

  [[nodiscard]] const wire::Context& context() const { return context_; }
  [[nodiscard]] transport::Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] Timeline& timeline() { return timeline_; }
  [[nodiscard]] protocol::Member& member() { return member_; }
  [[nodiscard]] client::Client& client() { return *member_.client(); }
  /// Whether this rank may send from a background thread, as heartbeats need.
  [[nodiscard]] bool has_pulse() const { return has_pulse_; }
  /// Whether anything can need this rank while the program runs its own code.
  [[nodiscard]] bool has_duties() { return member_.server() != nullptr || !client().is_idle(); }

 private:
  void deliver(wire::Rank from, wire::Message&& message) noexcept;
  void tick(Clock::time_point now);
  void watch_round(Clock::duration elapsed);
  void count_edge() { edges_.store(edges() + 1, std::memory_order_relaxed); }

  transport::Endpoint endpoint_;
  bool has_pulse_ = true;
  bool all_have_pulses_ = true;
  std::atomic<std::uint64_t> edges_ = 0;
  ThreadCrew crew_;
  wire::Context context_;
  Timeline timeline_{context_};
  transport::Deliver deliver_;
  const SignalCatcher* signals_;
  std::unique_ptr<DiskThread> disk_;
  protocol::Member member_;
  std::optional<transport::RoundRunner> rounds_;
  bool awaits_gpu_ = false;
  bool heard_beat_ = false;

  std::optional<Clock::time_point> idle_since_;
  Clock::time_point last_tick_;
};

}  // namespace shardwell::runtime
