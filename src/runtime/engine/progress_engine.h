#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>

#include "protocol/rank_state_machine.h"
#include "runtime/bootstrap/rendezvous.h"
#include "runtime/engine/signals.h"
#include "runtime/engine/thread_pool.h"
#include "runtime/trace/timeline.h"
#include "transport/endpoint.h"
#include "transport/nccl/round_runner.h"

// The loop that makes one rank's protocol progress.

namespace shardwell::runtime {

using Clock = std::chrono::steady_clock;

/// Drives one rank's state machine with its endpoint, its disk, its GPU and the clock. Not
/// thread-safe.
class ProgressEngine {
 public:
  /// `signals` may be null.
  ProgressEngine(const JobConfig& job_config, Connections connections, const SignalCatcher* signals,
                 ErrorReporter report);
  ProgressEngine(const ProgressEngine&) = delete;
  ProgressEngine& operator=(const ProgressEngine&) = delete;
  ~ProgressEngine() { close_disk(); }

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool poll() noexcept;

  /// Counts the starts and ends of polls, so it is odd during one. Any thread may call it.
  [[nodiscard]] std::uint64_t edges() const { return edges_.load(std::memory_order_relaxed); }

  /// The error with which the job has ended, if it has failed.
  [[nodiscard]] const std::optional<Error>& final_error() const {
    return state_machine_.final_error();
  }
  /// Whether the job has ended normally, and our last message and NCCL round are done.
  [[nodiscard]] bool is_stopped() const {
    return state_machine_.is_stopped() && (!rounds_ || rounds_->is_idle());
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

  [[nodiscard]] const wire::JobContext& context() const { return context_; }
  [[nodiscard]] transport::Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] Timeline& timeline() { return timeline_; }
  [[nodiscard]] protocol::RankStateMachine& state_machine() { return state_machine_; }
  [[nodiscard]] client::Client& client() { return *state_machine_.client(); }
  /// Whether this rank may send from a background thread, as heartbeats need.
  [[nodiscard]] bool has_heartbeat() const { return has_heartbeat_; }
  /// Whether this rank has a worker that has offered gradients of its open step.
  [[nodiscard]] bool is_streaming() {
    return state_machine_.client() != nullptr && client().is_streaming();
  }
  /// Whether this rank has a worker without whose next call no step can be applied.
  [[nodiscard]] bool holds_next_step() {
    return state_machine_.client() != nullptr && client().holds_next_step();
  }
  /// Whether this rank's worker has calls under way, or gradients to stream.
  [[nodiscard]] bool awaits_peers() { return client().needs_progress(); }
  /// Whether anything can need this rank while the program runs its own code.
  [[nodiscard]] bool has_duties() { return state_machine_.server() != nullptr || awaits_peers(); }

 private:
  void deliver(wire::Rank from, wire::Message&& message) noexcept;
  void tick(Clock::time_point now);
  void watch_round(Clock::duration elapsed);
  void count_edge() { edges_.store(edges() + 1, std::memory_order_relaxed); }

  transport::Endpoint endpoint_;
  bool has_heartbeat_ = true;
  bool all_have_heartbeats_ = true;
  std::atomic<std::uint64_t> edges_ = 0;
  ThreadPool threads_;
  wire::JobContext context_;
  Timeline timeline_{context_};
  transport::MessageHandler deliver_;
  const SignalCatcher* signals_;
  std::unique_ptr<DiskThread> disk_;
  protocol::RankStateMachine state_machine_;
  std::optional<transport::NcclRoundRunner> rounds_;
  bool awaits_gpu_ = false;
  bool heard_heartbeat_ = false;

  std::optional<Clock::time_point> idle_since_;
  Clock::time_point last_tick_;
};

}  // namespace shardwell::runtime
