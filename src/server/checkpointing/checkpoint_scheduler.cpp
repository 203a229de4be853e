#include "server/checkpointing/checkpoint_scheduler.h"

#include <fmt/format.h>

#include <limits>

namespace shardwell::server {

constexpr const char* kKeepsJob = ". The servers keep the job, and try again";

CheckpointScheduler::CheckpointScheduler(const wire::JobContext& context,
                                         checkpoint::AsyncDisk* disk, VariableRegistry& registry,
                                         StepSequencer& sequencer, WorkQueues& queues,
                                         RecordQueues& records)
    : context_(context),
      disk_(disk),
      registry_(registry),
      sequencer_(sequencer),
      queues_(queues),
      records_(records),
      timer_(context.settings.checkpoints.value_or(Checkpoints{}).every_seconds,
             context.settings.is_elastic) {
  if (disk == nullptr) {
    joined_.emplace();
  } else {
    restorer_.emplace(context, *disk, registry,
                      [this](CheckpointRestorer::Outcome outcome) { begin(std::move(outcome)); });
  }
}

void CheckpointScheduler::begin(CheckpointRestorer::Outcome outcome) {
  checkpoint::Manifest& manifest = outcome.manifest;
  if (context_.settings.is_copy) outcome.is_inherited = false;
  wire::ResumePoint joined{0, std::move(manifest.remembered), outcome.is_inherited};
  has_changed_ = is_inherited_ = outcome.is_inherited;
  if (!outcome.is_inherited) {
    joined.step = stored_step_ = remembered_until_ = manifest.step;
    remembered_ = joined.remembered;
    sequencer_.resume_after(manifest.step);
    queues_.restore(manifest.queues);
    records_.restore(manifest.record_queues);
    saved_changes_ = records_.changes();
    for (const auto& [name, value] : manifest.counters) counters_[name] = value;
  }
  if (saves()) manager_.emplace(context_, *disk_, std::move(outcome.damaged));

  const auto open = [this, joined = std::move(joined)](const std::string& fault) {
    if (!fault.empty()) throw Error(ErrorCategory::storage, fault);
    joined_ = joined;
    for (const auto& [worker, request_id] : std::exchange(joining_, {}))
      join(worker, request_id, {});
  };
  // A job on standing servers is saved at once, so that a missing checkpoint always means data
  // loss.
  if (context_.settings.is_elastic && saves() && manifest.parts.empty()) return save(open);
  open({});
}

// On standing servers the workers of one job may each have variables of their own.
void CheckpointScheduler::check_ownership() const {
  if (!saves() || is_inherited_ || context_.settings.is_elastic || !registry_.disowns_restored())
    return;
  throw Error(ErrorCategory::usage,
              fmt::format("{} holds a different job: this program has declared none of its "
                          "variables. Choose another folder",
                          disk_->folder().parent_path().string()));
}

void CheckpointScheduler::join(wire::WorkerIndex worker, wire::RequestId request_id,
                               wire::GetResumePoint join) {
  if (!joined_) return static_cast<void>(joining_.emplace_back(worker, request_id));
  context_.reply(worker, request_id,
                 join.is_recall ? wire::ResumePoint{sequencer_.steps(), remembered_} : *joined_);
}

void CheckpointScheduler::remember_from_now_on(std::string bytes) {
  remember_for_now(std::move(bytes));
  remembered_until_ = std::numeric_limits<std::uint64_t>::max();
}

void CheckpointScheduler::remember_for_now(std::string bytes) {
  remembered_ = std::move(bytes);
  remembered_until_ = sequencer_.steps();
  note_change();
}

// A program under a launcher starts again as a whole, and fills its queues anew.
bool CheckpointScheduler::has_changed() const {
  return has_changed_ || !fault().empty() ||
         (context_.settings.is_elastic && records_.changes() != saved_changes_);
}

std::int64_t CheckpointScheduler::count(const wire::AddToCounter& count) {
  std::uint64_t& value = counters_[count.name];
  if (count.amount != 0) counters_before_.try_emplace(count.name, value);
  return static_cast<std::int64_t>(
      std::exchange(value, value + static_cast<std::uint64_t>(count.amount)));
}

void CheckpointScheduler::tick(wire::Duration elapsed) {
  // After a signal the next step is the last, and is saved. But mpirun leaves its ranks a second.
  constexpr std::chrono::milliseconds kWaitForLastStep(100);
  if (!manager_) return;
  timer_.tick(elapsed, manager_->is_saving());
  since_step_ += elapsed;
  is_due_ |= timer_.is_due();
  if (manager_->is_saving() || !awaiting_.empty() || !may_save_alone()) return;
  const bool is_elastic = context_.settings.is_elastic;
  const bool may_retry = fault().empty() || timer_.may_retry();
  const bool is_periodic =
      is_due_ && saves_by_itself() && has_changed() && (is_elastic || sequencer_.steps() > 0);
  const bool is_urgent = is_interrupted_ && since_step_ >= kWaitForLastStep && has_unsaved_steps();
  if (is_periodic || (may_retry && (is_urgent || (is_elastic && !fault().empty())))) save();
}

void CheckpointScheduler::issue(wire::StepOrder order) {
  check_ownership();
  note_change();
  counters_before_.clear();
  since_step_ = {};
  const std::uint64_t period = saves() ? context_.settings.checkpoints->every_steps : 0;
  is_due_ |= period > 0 && order.step % period == 0;
  order.should_stop = is_interrupted_;
  order.wants_checkpoint = saves() && !saves_by_itself() && (is_due_ || is_interrupted_);
  context_.tell_every_ps(std::move(order));
  if (saves_by_itself() && is_due_) save();
}

void CheckpointScheduler::save(CheckpointManager::Done stored) {
  check_ownership();
  checkpoint::Manifest manifest{.step = sequencer_.steps(),
                                .seed = context_.settings.seed,
                                .remembered = remembered_,
                                .queues = queues_.stored()};
  const std::vector<wire::VariableId> variables = registry_.created();
  for (const wire::VariableId id : variables) manifest.variables.push_back(registry_.stored(id));
  if (context_.settings.is_elastic) manifest.record_queues = records_.stored();
  for (const auto& [name, value] : counters_) {
    const auto before = counters_before_.find(name);
    manifest.counters.push_back({name, before != counters_before_.end() ? before->second : value});
  }
  const bool is_awaited = stored != nullptr;
  auto done = [this, step = manifest.step, stored = std::move(stored)](const std::string& fault) {
    const bool is_elastic = context_.settings.is_elastic;
    if (fault.empty()) stored_step_ = step;
    if (!fault.empty() && stored && !is_elastic) throw Error(ErrorCategory::storage, fault);
    if (std::exchange(last_warning_, fault) != fault && !fault.empty())
      context_.port.notice(fmt::format("WARNING: {}{}", fault, is_elastic ? kKeepsJob : ""));
    if (stored) stored(fault.empty() ? fault : fault + kKeepsJob);
  };
  manager_.value().save(std::move(manifest), variables, is_awaited, std::move(done));
  has_changed_ = is_due_ = false;
  saved_changes_ = records_.changes();
  timer_.note_save();
}

void CheckpointScheduler::settle_counters() {
  has_changed_ |= !counters_before_.empty();
  counters_before_.clear();
}

std::optional<wire::PsIndex> CheckpointScheduler::awaited() const {
  if (manager_) return manager_->awaited();
  return joined_ ? std::nullopt : std::optional(restorer_->awaited());
}

bool CheckpointScheduler::advance() {
  if (awaiting_.empty() || (manager_ && manager_->is_saving())) return false;
  const bool is_elastic = context_.settings.is_elastic;
  if (is_elastic && !fault().empty() && !timer_.may_retry()) return false;
  const auto stored = [calls = std::exchange(awaiting_, {})](const std::string& fault) {
    for (const auto& call : calls) call(fault);
  };
  if (!is_frozen_) settle_counters();
  // A program with manual checkpoints that ends normally has saved what it wants.
  const bool is_ours_to_save =
      saves_by_itself() || ((is_frozen_ || is_elastic) && may_save_alone());
  const bool has_nothing_new = is_frozen_ && !is_elastic && !has_unsaved_steps();
  if (is_ours_to_save && has_changed() && !has_nothing_new) {
    save(stored);
  } else if (!fault().empty() && !is_elastic) {
    throw Error(ErrorCategory::storage, fault());
  } else {
    stored({});
  }
  return true;
}

}  // namespace shardwell::server
