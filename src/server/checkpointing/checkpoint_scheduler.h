#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/checkpointing/checkpoint_manager.h"
#include "server/checkpointing/checkpoint_restorer.h"
#include "server/checkpointing/save_timer.h"
#include "server/coordinator/step_sequencer.h"
#include "server/services/record_queues.h"
#include "server/services/work_queues.h"

namespace shardwell::server {

/// Decides when the job is saved and what goes into the manifest, and starts the job from its
/// checkpoint. It runs on ps 0. Without a disk it never saves, and only passes on requests to stop.
class CheckpointScheduler {
 public:
  /// Starts to restore the job into the registry, the sequencer and the queues.
  CheckpointScheduler(const wire::JobContext& context, checkpoint::AsyncDisk* disk,
                      VariableRegistry& registry, StepSequencer& sequencer, WorkQueues& queues,
                      RecordQueues& records);

  /// Tells the worker the step and bytes that the job resumed from, as soon as they are known.
  void join(wire::WorkerIndex worker, wire::RequestId request_id, wire::GetResumePoint join);
  void receive(wire::PsIndex ps, const wire::CheckpointVerified& verified) {
    restorer_.value().receive(ps, verified);
  }
  void receive(wire::PsIndex ps, wire::CheckpointLoaded loaded) {
    restorer_.value().receive(ps, loaded);
  }
  void receive(wire::PsIndex ps, wire::ShardsSaved saved) {
    manager_.value().receive(ps, std::move(saved));
  }

  void tick(wire::Duration elapsed);
  /// From now on each step tells its workers to stop.
  void interrupt() { is_interrupted_ = true; }

  /// Sets the program's bytes from `Step::remember`. They stay valid for all later steps.
  void remember_from_now_on(std::string bytes);
  /// Sets the program's bytes. Under manual checkpoints they are valid only until the next step.
  void remember_for_now(std::string bytes);
  /// Adds to a counter, and returns its previous value.
  [[nodiscard]] std::int64_t count(const wire::AddToCounter& count);
  /// Has the next checkpoint store the counters as they are now.
  void settle_counters();
  void note_change() { has_changed_ = true; }

  /// Broadcasts a step's order with its checkpoint and stop flags, then starts a save if one is
  /// due.
  void issue(wire::StepOrder order);
  /// Starts a save. Without `stored`, a failure is only a warning. With it, a failure ends the job,
  /// except on standing servers, which pass it to `stored` and retry.
  void save(CheckpointManager::Done stored = {});
  [[nodiscard]] bool has_begun() const { return joined_.has_value(); }
  [[nodiscard]] bool saves() const { return context_.settings.checkpoints.has_value(); }
  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }

  /// The folder of the checkpoints. Empty unless the job saves.
  [[nodiscard]] std::string folder() const { return saves() ? disk_->folder().string() : ""; }
  /// Whether no save is under way or asked for.
  [[nodiscard]] bool is_stored() const {
    return awaiting_.empty() && !(manager_ && manager_->is_saving());
  }
  /// Whether the newest checkpoint has all of the job.
  [[nodiscard]] bool is_up_to_date() const { return manager_ && is_stored() && !has_changed(); }
  /// Whether the ps ranks can save all steps so far without the workers.
  [[nodiscard]] bool can_keep_steps() const { return may_save_alone() || !has_unsaved_steps(); }
  /// Whether an emergency save would keep steps that are not stored yet.
  [[nodiscard]] bool is_worth_saving() const {
    return manager_ && (manager_->is_saving() || (has_unsaved_steps() && may_save_alone()));
  }
  [[nodiscard]] std::uint64_t stored_step() const { return stored_step_; }
  /// The error of the last save, or empty.
  [[nodiscard]] std::string fault() const { return manager_ ? manager_->last_fault() : ""; }

  /// A ps whose disk a save or the start waits for.
  [[nodiscard]] std::optional<wire::PsIndex> awaited() const;

  /// Calls `then` once all changes are stored. A failure is handled as in `save`.
  void when_stored(CheckpointManager::Done then) { awaiting_.push_back(std::move(then)); }
  /// Makes the final save use the counters of the last step, not their later values.
  void freeze() { is_frozen_ = true; }
  /// Returns false if there was nothing to do.
  bool advance();

 private:
  void begin(CheckpointRestorer::Outcome outcome);
  /// Throws if the job has resumed from what must be another program's checkpoint.
  void check_ownership() const;
  [[nodiscard]] bool saves_by_itself() const {
    return manager_ && !context_.settings.checkpoints->manual;
  }
  /// Whether the ps ranks know the program's bytes for the current step.
  [[nodiscard]] bool may_save_alone() const {
    return saves_by_itself() || (manager_ && remembered_until_ >= sequencer_.steps());
  }
  [[nodiscard]] bool has_unsaved_steps() const { return sequencer_.steps() > stored_step_; }
  [[nodiscard]] bool has_changed() const;

  wire::JobContext context_;
  checkpoint::AsyncDisk* disk_;
  VariableRegistry& registry_;
  StepSequencer& sequencer_;
  WorkQueues& queues_;
  RecordQueues& records_;
  std::optional<CheckpointRestorer> restorer_;
  std::optional<CheckpointManager> manager_;

  std::optional<wire::ResumePoint> joined_;  // Set once the checkpoint is restored.
  std::vector<std::pair<wire::WorkerIndex, wire::RequestId>> joining_;
  std::string remembered_;
  std::uint64_t remembered_until_ = 0;  // The last step for which those bytes are valid.
  std::map<std::string, std::uint64_t> counters_;
  // The values at the last step of counters that have changed since. Checkpoints store these, so a
  // number that was drawn for an uncommitted step is drawn again after a resume.
  std::map<std::string, std::uint64_t> counters_before_;
  bool is_inherited_ = false;
  bool is_frozen_ = false;
  bool has_changed_ = false;         // Since the last save began.
  std::uint64_t saved_changes_ = 0;  // The record queues' change count at the last save.
  std::uint64_t stored_step_ = 0;    // Of the newest checkpoint.
  bool is_due_ = false;
  bool is_interrupted_ = false;
  SaveTimer timer_;
  wire::Duration since_step_{};
  std::string last_warning_;
  std::vector<CheckpointManager::Done> awaiting_;  // For `when_stored`.
};

}  // namespace shardwell::server
