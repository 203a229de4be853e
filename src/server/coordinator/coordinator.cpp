#include "server/coordinator/coordinator.h"

#include <algorithm>
#include <utility>

namespace shardwell::server {

Coordinator::Coordinator(const wire::JobContext& context, checkpoint::AsyncDisk* disk,
                         store::MemoryBudget& budget)
    : context_(context),
      members_(context.roster.workers().size()),
      remaining_(members_.size()),
      sequencer_(context, std::bind_front(&Coordinator::propose, this)),
      registry_(context),
      collective_round_(context),
      attempts_(context, registry_, std::bind_front(&Coordinator::issue, this)),
      records_(budget, context.settings.seed),
      checkpoints_(context, disk, registry_, sequencer_, queues_, records_) {}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          wire::DeclareVariable declare) {
  registry_.declare(worker, request_id, std::move(declare));
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId /*request_id*/,
                          wire::Commit& commit) {
  if (is_ending_ || (members_[worker].was_told_to_stop && !put_off_stop()))
    return close({ErrorCategory::interrupted, describe_stop()});
  check_holds(worker, commit);
  queues_.settle(worker);
  WorkerState& member = members_[worker] = {WaitState::committed,
                                            false,
                                            false,
                                            std::move(commit.remembered),
                                            std::move(commit.completed),
                                            commit.clip_norm,
                                            commit.needs_prepare || context_.settings.is_elastic,
                                            commit.reads.has_value(),
                                            commit.reads_norms};
  if (!commit.row_pushes.empty()) member.pushed = commit.row_pushes.front().variable;
  if (!commit.pushes.empty()) member.pushed = commit.pushes.front().variable;
  // A veto only skips update kernels. A step that reads, clips or updates rows does work on the
  // hosts, so its fault must be known before it is ordered.
  member.needs_checks = commit.reads || !commit.row_pushes.empty() || !commit.fault.empty() ||
                        commit.clip_norm.value_or(context_.settings.clip_norm) > 0;
  if (commit.vetoes) sequencer_.await_check(worker);
  if (!commit.reads) samples_ += commit.samples;
  commit.reads ? sequencer_.read(worker, commit.fault) : sequencer_.commit(worker, commit.fault);
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId /*request_id*/,
                          wire::PushesChecked checked) {
  if (auto verdict = sequencer_.receive_check(worker, std::move(checked.fault)))
    context_.tell_every_ps(std::move(*verdict));
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          const wire::CollectiveInput& contribution) {
  collective_round_.arrive(worker, request_id, contribution);
  wait(worker, WaitState::collective_round);
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          wire::CheckpointRequest checkpoint) {
  if (!checkpoints_.saves()) wire::malformed();
  checkpoint_calls_[worker] = {request_id, std::move(checkpoint)};
  wait(worker, WaitState::checkpointing);
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          wire::TakeWork take) {
  queues_.settle(worker);
  if (const auto work = queues_.take(worker, take)) {
    hand_out(worker, request_id, {*work});
    return settle();
  }
  takes_[worker] = {request_id, std::move(take)};
  WorkerState& member = members_[worker];
  if (!member.sits_out) member.rejoins_with_work = true;
  member.sits_out = true;
  wait(worker, WaitState::taking);
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          const wire::AddToCounter& count) {
  context_.reply(worker, request_id, wire::CounterValue{checkpoints_.count(count)});
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId /*request_id*/,
                          wire::SitOut /*sit_out*/) {
  members_[worker].sits_out = true;
  members_[worker].rejoins_with_work = false;
  wait(worker, WaitState::running);
}

void Coordinator::receive(wire::PsIndex ps, const wire::VariableCreated& created) {
  registry_.receive(ps, created);
  if (checkpoints_.has_begun()) checkpoints_.note_change();
}

void Coordinator::receive(wire::PsIndex ps, wire::StepPrepared prepared) {
  if (is_ending_) return;
  attempts_.receive(ps, std::move(prepared));
  settle();
}

void Coordinator::validate(wire::WorkerIndex worker, const wire::Request::Body& body) const {
  if (members_.at(worker).activity != WaitState::running) wire::malformed();
  if (const auto* commit = std::get_if<wire::Commit>(&body)) {
    check_holds(worker, *commit);
    if (remaining_ > 1)
      sequencer_.check_rejections(worker, commit->fault);  // Only this worker is dropped.
  }
  if (std::holds_alternative<wire::QueueCall>(body) && !context_.roster.place(worker))
    wire::malformed();
  if (const auto* contribution = std::get_if<wire::CollectiveInput>(&body))
    collective_round_.check(worker, *contribution);
}

void Coordinator::check_holds(wire::WorkerIndex worker, const wire::Commit& commit) const {
  if (queues_.holds(worker, commit.completed)) return;
  throw Error(ErrorCategory::usage,
              context_.roster.describe_worker(worker) +
                  " completed work that it does not hold. Complete what take() gave, once");
}

// A trainer with manual checkpoints may need several steps to reach a point that it can resume
// from.
bool Coordinator::put_off_stop() {
  constexpr std::size_t kLateCommitsOfEach = 16;
  if (!checkpoints_.saves() || !context_.settings.checkpoints->manual || has_saved_to_stop_ ||
      ++late_commits_ > kLateCommitsOfEach * remaining_) {
    return false;
  }
  is_stopping_ = false;  // Until the step that this commit joins.
  return true;
}

void Coordinator::wait(wire::WorkerIndex worker, WaitState activity) {
  members_[worker].activity = activity;
  queues_.settle(worker);
  sequencer_.deactivate(worker);
  settle();
}

void Coordinator::settle() {
  if (is_ending_) return;
  // This comes first, while the workers whose commits are about to be released still count as
  // waiting.
  registry_.unpark([this](wire::WorkerIndex worker) { return members_[worker].is_computing(); });
  const bool has_made_last_step = is_stopping_ && context_.settings.mode == Mode::sync;
  const bool awaits_checks =
      sequencer_.awaits_checks() && std::ranges::any_of(members_, &WorkerState::needs_checks);
  if (!has_made_last_step && !awaits_checks) sequencer_.release();
  if (has_stopped()) return close({ErrorCategory::interrupted, describe_stop()});

  answer_takes();
  if (collective_round_.size() > 0 && collective_round_.size() == remaining_ &&
      places_seen_.size() >= workers_expected_) {
    if (const auto orphan = collective_round_.orphan(); orphan && context_.settings.is_elastic)
      return evict(*orphan, "the root of its broadcast has gone");
    collective_round_.conclude();
    release(WaitState::collective_round);
  }
  const auto is_stepping = [&](const WorkerState& member) {
    return member.is_computing() ||
           (member.activity == WaitState::committed && !has_made_last_step);
  };
  if (!checkpoint_calls_.empty() && std::ranges::none_of(members_, is_stepping))
    conclude_checkpoint();
  break_deadlock();
}

void Coordinator::propose(std::vector<wire::WorkerIndex> workers) {
  collective_round_.note_step();
  for (auto& [worker, call] : checkpoint_calls_) call.has_missed_steps = true;
  TwoPhaseCommit::Proposal proposal{std::move(workers)};
  proposal.is_rejected = !sequencer_.fault_of(proposal.workers).empty();
  std::optional<double> clip_norm;  // The lowest worker's wins.
  for (const wire::WorkerIndex worker : proposal.workers) {
    proposal.needs_prepare |= members_[worker].needs_prepare;
    proposal.only_reads |= members_[worker].only_reads;
    proposal.reads_norms |= members_[worker].reads_norms;
    if (!clip_norm) clip_norm = members_[worker].clip_norm;
  }
  if (!proposal.only_reads) proposal.clip_norm = clip_norm.value_or(context_.settings.clip_norm);
  attempts_.propose(std::move(proposal));
}

// Only now does the step's work count as done.
void Coordinator::issue(wire::StepOrder order) {
  if (order.only_reads) return issue_reading(std::move(order));
  sequencer_.number(order);
  is_stopping_ = checkpoints_.is_interrupted();
  waited_since_interrupt_ = {};
  bool has_remembered = false;  // The lowest worker wins.
  for (const wire::WorkerIndex worker : order.workers) {
    WorkerState& member = members_[worker];
    if (member.remembered && !std::exchange(has_remembered, true))
      checkpoints_.remember_from_now_on(std::move(*member.remembered));
    queues_.complete(worker, member.completed);
    member = {WaitState::running, false, is_stopping_};
  }
  checkpoints_.issue(std::move(order));
}

// The workers that have really committed are held again, until the readers have too.
void Coordinator::issue_reading(wire::StepOrder order) {
  order.fault = sequencer_.fault_of(order.workers);
  for (const wire::WorkerIndex worker : order.workers) {
    if (members_[worker].only_reads) {
      members_[worker] = {};
    } else {
      sequencer_.hold_again(worker);
    }
  }
  context_.tell_every_ps(std::move(order));
}

void Coordinator::release(WaitState from) {
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    WorkerState& member = members_[worker];
    if (member.activity != from) continue;
    member.activity = WaitState::running;
    if (!member.sits_out) sequencer_.activate(worker);
  }
}

// A worker that sat out only for lack of work rejoins as soon as it has some. If it rejoined at its
// next commit, each epoch would begin with steps of single workers.
void Coordinator::hand_out(wire::WorkerIndex worker, wire::RequestId request_id,
                           wire::WorkTaken taken) {
  context_.reply(worker, request_id, taken);
  WorkerState& member = members_[worker];
  member.activity = WaitState::running;
  if (taken.work.size() == 0 || !std::exchange(member.rejoins_with_work, false)) return;
  member.sits_out = false;
  sequencer_.activate(worker);
}

void Coordinator::answer_takes() {
  std::erase_if(takes_, [this](const auto& entry) {
    const auto& [worker, call] = entry;
    const auto work = queues_.take(worker, call.take);
    if (!work) return false;
    hand_out(worker, call.request_id, {*work, true});
    return true;
  });
}

void Coordinator::conclude_checkpoint() {
  const auto answer = [this](wire::WorkerIndex worker, const CheckpointCall& call,
                             const std::string& fault) {
    context_.reply(worker, call.request_id, wire::CheckpointReply{fault, call.has_missed_steps});
  };
  std::map<wire::WorkerIndex, CheckpointCall> awaiting;
  checkpoints_.remember_for_now(std::move(checkpoint_calls_.begin()->second.checkpoint.remembered));
  for (const auto& [worker, call] : std::exchange(checkpoint_calls_, {})) {
    if (call.checkpoint.saving == Saving::to_the_end) {
      awaiting[worker] = {call.request_id, {}, call.has_missed_steps};
    } else {
      answer(worker, call, {});
    }
  }
  const auto stored = [answer, awaiting](const std::string& fault) {
    for (const auto& [worker, call] : awaiting) answer(worker, call, fault);
  };
  has_saved_to_stop_ = is_stopping_;
  checkpoints_.settle_counters();
  awaiting.empty() ? checkpoints_.save() : checkpoints_.save(stored);
  release(WaitState::checkpointing);
}

}  // namespace shardwell::server
