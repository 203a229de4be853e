// The members of `Coordinator` that describe a stall to the user.

#include <fmt/format.h>

#include <algorithm>

#include "server/coordinator/coordinator.h"

namespace shardwell::server {

std::string Coordinator::describe(const std::vector<wire::WorkerIndex>& workers) const {
  return context_.roster.describe_worker(workers.front()) +
         (workers.size() > 1 ? fmt::format(" and {} more", workers.size() - 1) : "");
}

std::optional<std::string> Coordinator::describe_wait() const {
  constexpr std::string_view kAdvice = " (a worker that only reads must call sit_out)";
  if (const auto awaited = checkpoints_.awaited()) {
    return "a checkpoint waits for the disk of " + context_.roster.describe_ps(*awaited);
  }
  if (!takes_.empty() && sequencer_.awaited().empty()) {
    return fmt::format("the work queue \"{}\" waits for the workers that hold its last work",
                       takes_.begin()->second.take.queue);
  }
  if (const auto awaited = registry_.awaited()) {
    return fmt::format("the declaration of \"{}\" waits for {}{}", awaited->first,
                       describe({awaited->second}), kAdvice);
  }
  if (const auto awaited = sequencer_.awaited(); !awaited.empty()) {
    const auto pusher = std::ranges::find_if(
        members_, [](const WorkerState& any) { return any.pushed.has_value(); });
    return fmt::format("step {}{} waits for {}{}", sequencer_.steps() + 1,
                       pusher != members_.end()
                           ? fmt::format(" on \"{}\"", registry_.spec(*pusher->pushed).name)
                           : "",
                       describe(awaited), kAdvice);
  }
  const bool is_checkpoint = !checkpoint_calls_.empty();
  std::vector<wire::WorkerIndex> absent;
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    const WorkerState& member = members_[worker];
    if (is_checkpoint ? member.is_computing() : member.activity == WaitState::running)
      absent.push_back(worker);
  }
  if (!queue_calls_.empty() && !is_checkpoint && collective_round_.size() == 0) {
    return fmt::format("{} waits for the queue \"{}\"", describe({queue_calls_.front().worker}),
                       queue_calls_.front().call.queue);
  }
  if (absent.empty() || (!is_checkpoint && collective_round_.size() == 0)) return std::nullopt;
  return fmt::format("{} waits for {}",
                     is_checkpoint ? "a checkpoint" : collective_round_.describe_call(),
                     describe(absent));
}

}  // namespace shardwell::server
