#include "server/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace shardwell::server {

Coordinator::Coordinator(const wire::Context& context, checkpoint::Disk* disk)
    : context_(context),
      members_(context.roster.workers().size()),
      remaining_(members_.size()),
      sequencer_(context, [this](wire::Order order) { issue(std::move(order)); }),
      registry_(context),
      meeting_(context),
      continuity_(context, disk, registry_, sequencer_, counters_) {}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Declare declare) {
  registry_.declare(worker, ticket, std::move(declare.spec));
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket /*ticket*/, wire::Commit& commit) {
  if (members_[worker].was_told_to_stop || is_ending_) return end_job_early();
  Member& member =
      members_[worker] = {Activity::committed, false, false, std::move(commit.remembered)};
  if (!commit.row_pushes.empty()) member.pushed = commit.row_pushes.front().variable;
  if (!commit.pushes.empty()) member.pushed = commit.pushes.front().variable;
  sequencer_.commit(worker, commit.fault);
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket,
                          const wire::Contribute& contribution) {
  members_[worker].activity = Activity::meeting;
  meeting_.arrive(worker, ticket, contribution);
  sequencer_.deactivate(worker);
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket,
                          wire::Checkpoint checkpoint) {
  if (!continuity_.saves()) wire::malformed();
  members_[worker].activity = Activity::checkpointing;
  checkpoint_calls_[worker] = {ticket, std::move(checkpoint)};
  sequencer_.deactivate(worker);
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Count& count) {
  std::uint64_t& value = counters_[count.name];
  context_.reply(worker, ticket, wire::Counted{static_cast<std::int64_t>(value)});
  value += static_cast<std::uint64_t>(count.amount);
  if (count.amount != 0) continuity_.note_change();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket /*ticket*/,
                          wire::SitOut /*sit_out*/) {
  members_[worker].sits_out = true;
  sequencer_.deactivate(worker);
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket /*ticket*/,
                          wire::Leave /*leave*/) {
  members_[worker].activity = Activity::left;
  sequencer_.deactivate(worker);
  --remaining_ > 0 ? settle() : end_job();
}

void Coordinator::receive(wire::PsIndex ps, const wire::Created& created) {
  registry_.receive(ps, created);
  if (continuity_.has_begun()) continuity_.note_change();
}

// Blocks are summed by variable name and position, which no layout or arrival order changes.
void Coordinator::receive(wire::PsIndex ps, wire::Measured measured) {
  const std::uint64_t step = measured.step;
  auto& by_ps = measured_[step];
  by_ps.emplace(ps, std::move(measured));
  if (by_ps.size() < context_.roster.ps().size()) return;

  std::map<std::string_view, std::vector<double>> by_name;
  for (const auto& [index, part] : by_ps) {
    for (const auto& [variable, squares] : part.shards) {
      const store::VariableSpec& spec = registry_.spec(variable);
      std::vector<double>& all = by_name[spec.name];
      if (spec.is_table && all.size() == squares.size()) {
        std::ranges::transform(all, squares, all.begin(), std::plus());
      } else {
        all.insert(all.end(), squares.begin(), squares.end());
      }
    }
  }
  double total = 0;
  for (const auto& [name, squares] : by_name) {
    for (const double square : squares) total += square;
  }
  measured_.erase(step);
  context_.tell_every_ps(wire::Norm{step, std::sqrt(total)});
}

void Coordinator::interrupt() {
  if (continuity_.is_interrupted() || is_ending_) return;
  context_.port.notice("interrupted: stopping after the next step");
  continuity_.interrupt();
}

void Coordinator::settle() {
  if (is_ending_) return;
  // First, while a worker whose commit is about to be released still counts as waiting.
  registry_.unpark([this](wire::WorkerIndex worker) { return members_[worker].is_computing(); });
  sequencer_.release();
  if (meeting_.size() == remaining_) {
    meeting_.conclude();
    release(Activity::meeting);
  }
  const auto is_stepping = [](const Member& member) {
    return member.is_computing() || member.activity == Activity::committed;
  };
  if (!checkpoint_calls_.empty() && std::ranges::none_of(members_, is_stepping))
    conclude_checkpoint();

  // A worker that only reads is never told to stop, and may be waiting for those that were.
  const auto is_out = [](const Member& member) {
    return member.activity == Activity::left || (member.sits_out && !member.was_told_to_stop);
  };
  if (continuity_.is_interrupted() && std::ranges::all_of(members_, is_out) &&
      std::ranges::any_of(members_, &Member::was_told_to_stop)) {
    end_job_early();
  }
}

void Coordinator::issue(wire::Order order) {
  for (auto worker = order.workers.rbegin(); worker != order.workers.rend(); ++worker) {
    Member& member = members_[*worker];
    if (member.remembered) continuity_.remember(std::move(*member.remembered));
    member = {Activity::running, false, continuity_.is_interrupted()};
  }
  continuity_.issue(std::move(order));
}

void Coordinator::release(Activity from) {
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    Member& member = members_[worker];
    if (member.activity != from) continue;
    member.activity = Activity::running;
    if (!member.sits_out) sequencer_.activate(worker);
  }
}

void Coordinator::conclude_checkpoint() {
  std::vector<std::pair<wire::WorkerIndex, wire::Ticket>> awaiting;
  continuity_.remember(std::move(checkpoint_calls_.begin()->second.checkpoint.remembered));
  for (const auto& [worker, call] : std::exchange(checkpoint_calls_, {})) {
    if (call.checkpoint.saving == Saving::to_the_end) {
      awaiting.emplace_back(worker, call.ticket);
    } else {
      context_.reply(worker, call.ticket, wire::Checkpointed{});
    }
  }
  const auto stored = [this, awaiting] {
    for (const auto& [worker, ticket] : awaiting)
      context_.reply(worker, ticket, wire::Checkpointed{});
  };
  awaiting.empty() ? continuity_.save() : continuity_.save(stored);
  release(Activity::checkpointing);
}

void Coordinator::end_job() {
  if (std::exchange(is_ending_, true)) return;
  continuity_.finish([this] {
    const wire::Stop stop{std::ranges::any_of(members_, &Member::was_told_to_stop)};
    if (stop.is_early) context_.port.notice(describe_stop());
    for (wire::Rank rank = 0; rank < context_.roster.size(); ++rank) context_.port.send(rank, stop);
  });
}

void Coordinator::end_job_early() {
  if (std::exchange(is_ending_, true)) return;
  continuity_.finish([this] { throw Error(ErrorCategory::interrupted, describe_stop()); });
}

std::string Coordinator::describe_stop() const {
  return fmt::format("stopped after step {}{}", sequencer_.steps(),
                     continuity_.saves() ? ". Run the same command again to go on" : "");
}

std::string Coordinator::describe(const std::vector<wire::WorkerIndex>& workers) const {
  return context_.roster.describe_worker(workers.front()) +
         (workers.size() > 1 ? fmt::format(" and {} more", workers.size() - 1) : "");
}

std::optional<std::string> Coordinator::describe_wait() const {
  constexpr std::string_view kAdvice = " (a worker that only reads must call sit_out)";
  if (const auto awaited = registry_.awaited()) {
    return fmt::format("the declaration of \"{}\" waits for {}{}", awaited->first,
                       describe({awaited->second}), kAdvice);
  }
  if (const auto awaited = sequencer_.awaited(); !awaited.empty()) {
    const auto pusher =
        std::ranges::find_if(members_, [](const Member& any) { return any.pushed.has_value(); });
    return fmt::format("step {}{} waits for {}{}", sequencer_.steps() + 1,
                       pusher != members_.end()
                           ? fmt::format(" on \"{}\"", registry_.spec(*pusher->pushed).name)
                           : "",
                       describe(awaited), kAdvice);
  }
  const bool is_checkpoint = !checkpoint_calls_.empty();
  std::vector<wire::WorkerIndex> absent;
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    const Member& member = members_[worker];
    if (is_checkpoint ? member.is_computing() : member.activity == Activity::running)
      absent.push_back(worker);
  }
  if (absent.empty() || (!is_checkpoint && meeting_.size() == 0)) return std::nullopt;
  return fmt::format("{} waits for {}", is_checkpoint ? "a checkpoint" : meeting_.describe_call(),
                     describe(absent));
}

}  // namespace shardwell::server
