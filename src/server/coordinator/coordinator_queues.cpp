// The members of `Coordinator` for calls that block on a record queue.

#include <algorithm>
#include <utility>

#include "server/coordinator/coordinator.h"

namespace shardwell::server {

void Coordinator::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                          wire::QueueCall call) {
  if (is_ending_) return;  // An answer would promise what the last checkpoint lacks.
  stuck_for_ = {};
  if (auto answer = records_.attempt(worker, call)) {
    context_.reply(worker, request_id, std::move(*answer));
    return retry_queue_calls();
  }
  if (call.timeout <= 0.0 && call.timeout)
    return context_.reply(worker, request_id,
                          wire::QueueAnswer{wire::QueueAnswer::Outcome::timed_out});
  queue_calls_.push_back({worker, request_id, std::move(call)});
  members_[worker].sits_out = true;
  wait(worker, WaitState::queuing);
}

void Coordinator::end_wait(const WaitingCall& waiting, wire::QueueAnswer answer) {
  answer.has_waited = true;
  context_.reply(waiting.worker, waiting.request_id, std::move(answer));
  members_[waiting.worker].activity = WaitState::running;
}

// A call that succeeds may unblock an earlier one, so the scan starts again.
void Coordinator::retry_queue_calls() {
  for (auto waiting = queue_calls_.begin(); waiting != queue_calls_.end() && !is_ending_;) {
    auto answer = records_.attempt(waiting->worker, waiting->call);
    if (!answer) {
      ++waiting;
      continue;
    }
    end_wait(*waiting, std::move(*answer));
    queue_calls_.erase(waiting);
    waiting = queue_calls_.begin();
  }
}

void Coordinator::tick_queue_calls(wire::Duration elapsed) {
  for (WaitingCall& waiting : queue_calls_) {
    if (waiting.call.timeout) *waiting.call.timeout -= wire::in_seconds(elapsed);
  }
  queue_calls_.remove_if([this](const WaitingCall& waiting) {
    if (!waiting.call.timeout || *waiting.call.timeout > 0) return false;
    end_wait(waiting, {wire::QueueAnswer::Outcome::timed_out});
    return true;
  });
  if (!are_all_stuck()) return;
  stuck_for_ += elapsed;
  break_deadlock();
}

bool Coordinator::are_all_stuck() const {
  if (queue_calls_.empty()) return false;
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    const WaitState activity = members_[worker].activity;
    if ((activity == WaitState::running || activity == WaitState::committed) &&
        context_.roster.place(worker))
      return false;
  }
  return std::ranges::none_of(
      queue_calls_, [](const WaitingCall& waiting) { return waiting.call.timeout.has_value(); });
}

// Only the lowest worker gets the error, since its next action may unblock the others. On standing
// servers a new worker may still join, so that waits for the timeout.
void Coordinator::break_deadlock() {
  if (!are_all_stuck() ||
      (context_.settings.is_elastic && stuck_for_ < context_.settings.timeout()))
    return;
  const auto lowest = std::ranges::min_element(
      queue_calls_, {},
      [this](const WaitingCall& waiting) { return context_.roster.place(waiting.worker); });
  end_wait(*lowest, {wire::QueueAnswer::Outcome::stuck});
  queue_calls_.erase(lowest);
}

}  // namespace shardwell::server
