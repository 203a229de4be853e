#include "wire/roster.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "shardwell/error.h"

namespace shardwell::wire {
namespace {

std::uint32_t index_in(const std::vector<Rank>& ranks, Rank rank, Role role) {
  const auto found = std::ranges::lower_bound(ranks, rank);
  if (found == ranks.end() || *found != rank) {
    throw Error(ErrorCategory::internal,
                fmt::format("rank {} is not a {}", rank, role == Role::ps ? "ps" : "worker"));
  }
  return static_cast<std::uint32_t>(found - ranks.begin());
}

}  // namespace

Roster::Roster(std::vector<Member> members) : members_(std::move(members)) {
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (role(rank) != Role::worker) ps_.push_back(rank);
    if (role(rank) != Role::ps) workers_.push_back(rank);
  }
}

WorkerIndex Roster::worker_at(Rank rank) const { return index_in(workers_, rank, Role::worker); }

PsIndex Roster::ps_at(Rank rank) const { return index_in(ps_, rank, Role::ps); }

std::string Roster::describe_worker(WorkerIndex worker) const {
  const Rank rank = workers_.at(worker);
  return fmt::format("worker {} (rank {} on {})", worker, rank, members_[rank].host);
}

std::string Roster::describe_ps(PsIndex ps) const {
  const Rank rank = ps_.at(ps);
  return fmt::format("ps {} (rank {} on {})", ps, rank, members_[rank].host);
}

std::string Roster::describe(Rank rank) const {
  return role(rank) == Role::ps ? describe_ps(ps_at(rank)) : describe_worker(worker_at(rank));
}

}  // namespace shardwell::wire
