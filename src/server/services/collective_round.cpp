#include "server/services/collective_round.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/services/reduction.h"

namespace shardwell::server {
namespace {

std::string describe(const wire::Collective& call) {
  if (call.kind == wire::CollectiveKind::barrier) return "a barrier";
  if (call.kind == wire::CollectiveKind::all_gather) return "an all_gather";
  if (call.kind == wire::CollectiveKind::broadcast) {
    return fmt::format("a broadcast of {} bytes from worker {}", call.bytes, call.root);
  }
  constexpr std::array kReductions{"sum", "min", "max"};
  constexpr std::array kElements{"byte", "float", "double", "int64"};
  const std::size_t width = wire::bytes_of(call.element);
  const bool scatters = call.kind == wire::CollectiveKind::reduce_scatter;
  return fmt::format("{} ({}) of {} {} values{}", scatters ? "a reduce_scatter" : "an all_reduce",
                     kReductions.at(static_cast<std::size_t>(call.reduction)), call.bytes / width,
                     kElements.at(static_cast<std::size_t>(call.element)),
                     scatters ? fmt::format(" in blocks of {}", call.block_bytes / width) : "");
}

}  // namespace

void CollectiveRound::check(wire::WorkerIndex worker,
                            const wire::CollectiveInput& contribution) const {
  if (!context_.roster.place(worker))
    throw Error(ErrorCategory::usage, "an evaluator takes no part in collectives");
  if (!arrivals_.empty() && contribution.collective != collective_) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} waits in {}, but {} entered {}. All workers must make the same "
                            "collective calls in the same order",
                            context_.roster.describe_worker(arrivals_.begin()->first),
                            describe(collective_), context_.roster.describe_worker(worker),
                            describe(contribution.collective)));
  }
}

void CollectiveRound::arrive(wire::WorkerIndex worker, wire::RequestId request_id,
                             const wire::CollectiveInput& contribution) {
  check(worker, contribution);
  collective_ = contribution.collective;
  arrivals_[worker] = {
      request_id, contribution.bytes, {contribution.data.begin(), contribution.data.end()}};
}

std::string CollectiveRound::describe_call() const { return describe(collective_); }

std::optional<wire::WorkerIndex> CollectiveRound::orphan() const {
  const auto is_root = [this](const auto& arrival) {
    return context_.roster.place(arrival.first) == collective_.root;
  };
  if (collective_.kind != wire::CollectiveKind::broadcast ||
      std::ranges::any_of(arrivals_, is_root))
    return std::nullopt;
  return arrivals_.begin()->first;
}

void CollectiveRound::conclude() {
  if (orphan()) {
    throw Error(ErrorCategory::usage, fmt::format("the workers wait in {}, but worker {} has left",
                                                  describe(collective_), collective_.root));
  }
  const auto is_complete = [](const auto& arrival) {
    return arrival.second.data.size() == arrival.second.bytes;
  };
  if (collective_.kind != wire::CollectiveKind::reduce_scatter &&
      std::ranges::all_of(arrivals_, is_complete)) {
    const wire::Reply::Body result = combine();
    for (const auto& [worker, arrival] : arrivals_)
      context_.reply(worker, arrival.request_id, result);
  } else {
    spread();
  }
  arrivals_.clear();
  has_missed_steps_ = false;
}

void CollectiveRound::spread() const {
  wire::SpreadCollective spread{collective_, {}, has_missed_steps_};
  for (const auto& [worker, arrival] : arrivals_) {
    spread.participants.push_back(
        {worker, arrival.request_id, context_.roster.place(worker).value(), arrival.bytes});
  }
  context_.tell_every_ps(std::move(spread));
}

wire::CollectiveResult CollectiveRound::combine() {
  wire::CollectiveResult result{{arrivals_.begin()->second.data}, has_missed_steps_};
  if (collective_.kind == wire::CollectiveKind::all_gather) result.parts.clear();
  for (const auto& [worker, arrival] : arrivals_) {
    const std::size_t place = context_.roster.place(worker).value();
    if (collective_.kind == wire::CollectiveKind::all_gather) {
      result.parts.resize(std::max(result.parts.size(), place + 1));
      result.parts[place] = arrival.data;
    } else if (collective_.kind == wire::CollectiveKind::broadcast) {
      if (place == collective_.root) result.parts = {arrival.data};
    } else if (worker != arrivals_.begin()->first) {
      reduce_into(arrivals_.begin()->second.data, arrival.data, collective_);
    }
  }
  return result;
}

}  // namespace shardwell::server
