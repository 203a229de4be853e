// The members of `Coordinator` for workers that join and leave, and for the end of the job.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "server/coordinator/coordinator.h"

namespace shardwell::server {

void Coordinator::admit(wire::WorkerIndex worker) {
  members_.resize(worker + 1, {WaitState::left});
  members_[worker] = {WaitState::running, true};
  sequencer_.make_room(members_.size());
  if (const auto place = context_.roster.place(worker)) {
    ++remaining_;
    stuck_for_ = {};
    places_seen_.insert(*place);
  }
}

void Coordinator::tick(wire::Duration elapsed) {
  checkpoints_.tick(elapsed);
  if (is_ending_) return;
  tick_queue_calls(elapsed);
  end_waits_after_interrupt(elapsed);
  if (collective_round_.size() == 0 || places_seen_.size() >= workers_expected_ ||
      (wait_for_newcomers_ += elapsed) < context_.settings.timeout())
    return;
  context_.port.notice(fmt::format(
      "only {} of the {} listed workers have come, and collectives go on without the rest",
      places_seen_.size(), workers_expected_));
  workers_expected_ = 0;
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId /*request_id*/,
                          wire::Leave /*leave*/) {
  remove(worker);
  if (!context_.settings.is_elastic) return remaining_ > 0 ? settle() : end_job();

  if (context_.roster.place(worker)) ++leavers_;
  context_.tell_every_ps(wire::WorkerDeparture{worker, {}});
  const auto part = [this, worker](const std::string& fault) {
    context_.port.send(context_.roster.workers()[worker], wire::Stop{.warning = fault});
  };
  remaining_ == 0 && !is_ending_ ? checkpoints_.when_stored(part) : part({});
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          wire::WatchCheckpoints /*watch*/) {
  const bool have_all_left =
      leavers_ > 0 && remaining_ == 0 && places_seen_.size() >= workers_expected_;
  context_.reply(
      worker, request_id,
      wire::CheckpointStatus{checkpoints_.folder(), have_all_left && checkpoints_.is_stored()});
}

void Coordinator::evict(wire::WorkerIndex worker, const std::string& reason) {
  if (members_.at(worker).activity == WaitState::left) return;
  context_.port.notice(
      fmt::format("{} is lost: {}", context_.roster.describe_worker(worker), reason));
  context_.port.send(
      context_.roster.workers()[worker],
      wire::Abort{ErrorCategory::peer_lost, "the servers have dropped this worker: " + reason});
  remove(worker);
  context_.tell_every_ps(wire::WorkerDeparture{worker, reason});
  if (remaining_ == 0 && !is_ending_)
    checkpoints_.when_stored([](const std::string& /*told_already*/) {});
  settle();
}

void Coordinator::remove(wire::WorkerIndex worker) {
  members_[worker] = {WaitState::left, false, members_[worker].was_told_to_stop};
  if (context_.roster.place(worker)) --remaining_;
  sequencer_.withdraw(worker);
  if (auto others = attempts_.discard_step_of(worker); !others.empty() && !is_ending_)
    propose(std::move(others));
  registry_.forget(worker);
  collective_round_.forget(worker);
  queues_.release(worker);
  takes_.erase(worker);
  checkpoint_calls_.erase(worker);
  queue_calls_.remove_if([worker](const WaitingCall& call) { return call.worker == worker; });
  records_.release(worker);
  retry_queue_calls();
  if (remaining_ == 0) records_.forget_finished();
}

void Coordinator::interrupt() {
  if (checkpoints_.is_interrupted() || is_ending_) return;
  context_.port.notice("interrupted: stopping after the next step");
  checkpoints_.interrupt();
}

// Workers that sat the last step out were not told to stop, and may wait for those that were.
bool Coordinator::has_stopped() const {
  const auto is_gone = [](const WorkerState& member) {
    return member.was_told_to_stop && member.activity == WaitState::left;
  };
  const auto may_yet_leave = [](const WorkerState& member) {
    return member.was_told_to_stop ? member.activity != WaitState::left : member.is_computing();
  };
  return is_stopping_ && std::ranges::any_of(members_, is_gone) &&
         std::ranges::none_of(members_, may_yet_leave);
}

void Coordinator::end_job() {
  if (std::exchange(is_ending_, true)) return;
  checkpoints_.when_stored([this](const std::string& /*no_fault*/) {
    if (is_stopping_) context_.port.notice(describe_stop());
    for (wire::Rank rank = 0; rank < context_.roster.size(); ++rank)
      context_.port.send(rank, wire::Stop{is_stopping_});
  });
}

void Coordinator::close(const Error& error) {
  if (std::exchange(is_ending_, true)) return;
  checkpoints_.freeze();
  close_when_stored(error);
}

void Coordinator::close_when_stored(const Error& error) {
  checkpoints_.when_stored([this, error](const std::string& fault) {
    if (!fault.empty()) return close_when_stored(error);
    has_closed_ = true;
    throw Error(error);
  });
}

bool Coordinator::save_in_emergency(wire::EmergencySave request, std::function<void()> then) {
  if (request.remembered && request.step == sequencer_.steps() && !checkpoints_.can_keep_steps())
    checkpoints_.remember_for_now(std::move(*request.remembered));
  if (!checkpoints_.is_worth_saving()) return false;
  is_ending_ = true;
  checkpoints_.freeze();
  checkpoints_.when_stored([then = std::move(then)](const std::string& /*no_fault*/) { then(); });
  return true;
}

bool Coordinator::is_dormant() const {
  const auto has_left = [](const WorkerState& member) {
    return member.activity == WaitState::left;
  };
  return !is_ending_ && checkpoints_.is_up_to_date() && std::ranges::all_of(members_, has_left);
}

// After an interrupt the final step may never come, so blocked workers are released after a while.
// With manual checkpoints that waits for as long as any worker is still computing.
void Coordinator::end_waits_after_interrupt(wire::Duration elapsed) {
  constexpr std::chrono::seconds kLongestWait(5);
  const auto waits = [](const WorkerState& member) {
    using enum WaitState;
    return member.activity != running && member.activity != checkpointing &&
           member.activity != left;
  };
  if (!checkpoints_.is_interrupted() || is_stopping_ || std::ranges::none_of(members_, waits) ||
      (waited_since_interrupt_ += elapsed) < kLongestWait) {
    return;
  }
  if (checkpoints_.can_keep_steps() || std::ranges::none_of(members_, &WorkerState::is_computing))
    close({ErrorCategory::interrupted, describe_stop()});
}

std::string Coordinator::describe_stop() const {
  return fmt::format("stopped after step {}{}", sequencer_.steps(),
                     checkpoints_.saves() ? ". Run the same command again to go on" : "");
}

}  // namespace shardwell::server
