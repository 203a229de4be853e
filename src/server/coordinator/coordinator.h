#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/checkpointing/checkpoint_scheduler.h"
#include "server/coordinator/step_sequencer.h"
#include "server/coordinator/two_phase_commit.h"
#include "server/coordinator/variable_registry.h"
#include "server/services/collective_round.h"
#include "server/services/record_queues.h"
#include "wire/port.h"

namespace shardwell::server {

/// Makes the job-wide decisions on ps 0: who is a member, which variables exist, which commits form
/// a step, and when the job ends.
///
/// A worker that waits for one thing is excluded from all other waits, so they cannot deadlock.
class Coordinator {
 public:
  /// `disk` is null in a job that neither saves nor starts from a checkpoint.
  Coordinator(const wire::JobContext& context, checkpoint::AsyncDisk* disk,
              store::MemoryBudget& budget);

  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::GetResumePoint join) {
    checkpoints_.join(worker, request_id, join);
  }
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::DeclareVariable declare);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id,
               const wire::FindVariable& find) {
    context_.reply(worker, request_id, registry_.find(find.name));
  }
  /// Takes the commit's remembered bytes and completed work.
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::Commit& commit);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::PushesChecked checked);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id,
               const wire::CollectiveInput& contribution);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id,
               wire::CheckpointRequest checkpoint);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::TakeWork take);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id,
               const wire::AddToCounter& count);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::SitOut sit_out);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::QueueCall call);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::WatchCheckpoints watch);
  void receive(wire::WorkerIndex worker, wire::RequestId request_id, wire::Leave leave);
  void receive(wire::PsIndex ps, const wire::VariableCreated& created);
  void receive(wire::PsIndex ps, wire::StepPrepared prepared);
  /// Forwards the replies about checkpoints.
  // NOLINTNEXTLINE(*-unnecessary-value-param): some of the answers are moved on.
  void receive(wire::PsIndex ps, auto answer) { checkpoints_.receive(ps, std::move(answer)); }

  // Membership changes, for an elastic job.
  void admit(wire::WorkerIndex worker);
  void evict(wire::WorkerIndex worker, const std::string& reason);
  /// Throws, and changes nothing, if the worker may not make this request now.
  void validate(wire::WorkerIndex worker, const wire::Request::Body& body) const;
  /// Saves the job, and then ends it with `error`.
  void close(const Error& error);
  /// Whether the job is saved and has no workers.
  [[nodiscard]] bool is_dormant() const;
  /// For an unloaded job that is loaded again only for an evaluator.
  void note_earlier_leaver() { ++leavers_; }
  [[nodiscard]] std::string save_fault() const { return checkpoints_.fault(); }

  /// Makes an emergency save of a job under a launcher: stops ordering steps, saves the last one,
  /// and calls `then`. Returns false, and does nothing, if no step would be gained.
  [[nodiscard]] bool save_in_emergency(wire::EmergencySave request, std::function<void()> then);

  [[nodiscard]] bool is_ending() const { return is_ending_; }
  [[nodiscard]] bool has_closed() const { return has_closed_; }
  [[nodiscard]] bool has_begun() const { return checkpoints_.has_begun(); }
  [[nodiscard]] bool has(wire::WorkerIndex worker) const {
    return members_.at(worker).activity != WaitState::left;
  }
  /// How many workers have left normally.
  [[nodiscard]] std::size_t leavers() const { return leavers_; }
  [[nodiscard]] std::uint64_t steps() const { return sequencer_.steps(); }
  /// Of the newest checkpoint.
  [[nodiscard]] std::uint64_t stored_step() const { return checkpoints_.stored_step(); }
  /// The samples that were committed in this run.
  [[nodiscard]] std::uint64_t samples() const { return samples_; }

  void interrupt();
  void tick(wire::Duration elapsed);
  /// Returns false if there was nothing to do.
  bool advance() { return checkpoints_.advance(); }

  /// Describes what the job is waiting for, if anything.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  enum class WaitState : std::uint8_t {
    running,
    committed,
    collective_round,
    checkpointing,
    taking,
    queuing,
    left
  };

  struct WorkerState {
    WaitState activity = WaitState::running;
    bool sits_out = false;
    bool was_told_to_stop = false;
    std::optional<std::string> remembered{};  // These six came with its commit.
    std::vector<wire::CompletedWork> completed{};
    std::optional<double> clip_norm{};
    bool needs_prepare = false;
    bool only_reads = false;
    bool reads_norms = false;
    std::optional<wire::VariableId> pushed{};  // The first variable of its commit.
    bool needs_checks = false;  // Its commit can only join a step whose pushes are all checked.
    bool rejoins_with_work = false;  // It sits out only because its queue was empty.

    /// Whether the worker is running its own code while steps wait for it.
    [[nodiscard]] bool is_computing() const { return activity == WaitState::running && !sits_out; }
  };

  struct CheckpointCall {
    wire::RequestId request_id = 0;
    wire::CheckpointRequest checkpoint;
    bool has_missed_steps = false;
  };

  struct TakeCall {
    wire::RequestId request_id = 0;
    wire::TakeWork take;
  };

  struct WaitingCall {
    wire::WorkerIndex worker = 0;
    wire::RequestId request_id = 0;
    wire::QueueCall call;
  };

  // These are in coordinator_queues.cpp.
  void end_wait(const WaitingCall& waiting, wire::QueueAnswer answer);
  void retry_queue_calls();
  void tick_queue_calls(wire::Duration elapsed);
  [[nodiscard]] bool are_all_stuck() const;
  void break_deadlock();

  void check_holds(wire::WorkerIndex worker, const wire::Commit& commit) const;
  /// Whether a worker that was told to stop may commit once more.
  [[nodiscard]] bool put_off_stop();
  void wait(wire::WorkerIndex worker, WaitState activity);
  void remove(wire::WorkerIndex worker);
  void settle();
  void hand_out(wire::WorkerIndex worker, wire::RequestId request_id, wire::WorkTaken taken);
  void answer_takes();
  void propose(std::vector<wire::WorkerIndex> workers);
  void issue(wire::StepOrder order);
  void issue_reading(wire::StepOrder order);
  void release(WaitState from);
  void conclude_checkpoint();
  void end_job();
  void close_when_stored(const Error& error);
  void end_waits_after_interrupt(wire::Duration elapsed);
  [[nodiscard]] bool has_stopped() const;
  [[nodiscard]] std::string describe_stop() const;
  [[nodiscard]] std::string describe(const std::vector<wire::WorkerIndex>& workers) const;

  wire::JobContext context_;
  std::vector<WorkerState> members_;
  std::size_t remaining_;  // Workers that have not left.
  StepSequencer sequencer_;
  VariableRegistry registry_;
  CollectiveRound collective_round_;
  TwoPhaseCommit attempts_;
  WorkQueues queues_;
  RecordQueues records_;
  CheckpointScheduler checkpoints_;
  std::list<WaitingCall> queue_calls_;  // In the order in which they came.
  wire::Duration stuck_for_{};
  std::map<wire::WorkerIndex, CheckpointCall> checkpoint_calls_;
  std::map<wire::WorkerIndex, TakeCall> takes_;
  std::set<std::uint32_t> places_seen_;
  std::size_t workers_expected_ = context_.settings.expected_workers;
  wire::Duration wait_for_newcomers_{};
  bool has_closed_ = false;
  std::size_t leavers_ = 0;
  std::uint64_t samples_ = 0;
  bool is_stopping_ = false;  // Whether a step has told its workers to stop.
  std::size_t late_commits_ = 0;
  wire::Duration waited_since_interrupt_{};
  bool has_saved_to_stop_ = false;
  bool is_ending_ = false;
};

}  // namespace shardwell::server
