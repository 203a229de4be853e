#include "server/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

namespace shardwell::server {

Coordinator::Coordinator(const wire::Context& context)
    : context_(context),
      members_(context.roster.workers().size()),
      remaining_(members_.size()),
      sequencer_(context),
      registry_(context),
      meeting_(context) {}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Declare declare) {
  registry_.declare(worker, ticket, std::move(declare.spec));
  settle();
}

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket /*ticket*/,
                          const wire::Commit& commit) {
  members_[worker] = {Activity::committed, false};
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

void Coordinator::receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Count& count) {
  std::uint64_t& value = counters_[count.name];
  context_.reply(worker, ticket, wire::Counted{static_cast<std::int64_t>(value)});
  value += static_cast<std::uint64_t>(count.amount);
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
  if (--remaining_ > 0) return settle();
  for (wire::Rank rank = 0; rank < context_.roster.size(); ++rank) {
    context_.port.send(rank, wire::Stop{});
  }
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

void Coordinator::settle() {
  // First, while a worker whose commit is about to be released still counts as waiting.
  registry_.unpark([this](wire::WorkerIndex worker) {
    return members_[worker].activity == Activity::running && !members_[worker].sits_out;
  });
  for (const wire::WorkerIndex worker : sequencer_.release()) {
    members_[worker].activity = Activity::running;
  }
  if (meeting_.size() == remaining_) conclude_meeting();
}

void Coordinator::conclude_meeting() {
  meeting_.conclude();
  for (wire::WorkerIndex worker = 0; worker < members_.size(); ++worker) {
    Member& member = members_[worker];
    if (member.activity != Activity::meeting) continue;
    member.activity = Activity::running;
    if (!member.sits_out) sequencer_.activate(worker);
  }
}

std::optional<std::string> Coordinator::describe_wait() const {
  constexpr std::string_view kAdvice = "A worker that only reads must call sit_out()";
  const wire::Roster& roster = context_.roster;
  if (const auto awaited = registry_.awaited()) {
    return fmt::format("the declaration of \"{}\" waits for {}. {}", awaited->first,
                       roster.describe_worker(awaited->second), kAdvice);
  }
  if (const auto awaited = sequencer_.awaited(); !awaited.empty()) {
    return fmt::format("step {} waits for {}{}. {}", sequencer_.steps() + 1,
                       roster.describe_worker(awaited.front()),
                       awaited.size() > 1 ? fmt::format(" and {} more", awaited.size() - 1) : "",
                       kAdvice);
  }
  return std::nullopt;
}

}  // namespace shardwell::server
