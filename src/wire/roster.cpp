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

Roster::Roster(std::vector<RankInfo> members) : members_(std::move(members)) {
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (role(rank) != Role::worker) ps_.push_back(rank);
    if (role(rank) != Role::ps) workers_.push_back(rank);
  }
}

Roster Roster::elastic(const std::vector<std::string>& addresses) {
  std::vector<RankInfo> members;
  members.reserve(addresses.size());
  for (const std::string& address : addresses) members.push_back({Role::ps, address});
  Roster roster(std::move(members));
  roster.is_elastic_ = true;
  return roster;
}

Rank Roster::seat(WorkerIndex worker, std::string host, std::optional<std::uint32_t> place) {
  while (workers_.size() <= worker) {
    workers_.push_back(static_cast<Rank>(members_.size()));
    members_.emplace_back();
  }
  members_[workers_[worker]] = {Role::worker, std::move(host), place};
  return workers_[worker];
}

std::set<PsIndex> Roster::every_ps() const {
  std::set<PsIndex> all;
  while (all.size() < ps_.size()) all.insert(static_cast<PsIndex>(all.size()));
  return all;
}

WorkerIndex Roster::worker_at(Rank rank) const { return index_in(workers_, rank, Role::worker); }

PsIndex Roster::ps_at(Rank rank) const { return index_in(ps_, rank, Role::ps); }

std::string Roster::describe_worker(WorkerIndex worker) const {
  if (worker >= workers_.size()) return "a worker that never connected";
  const Rank rank = workers_[worker];
  if (const RankInfo& member = members_[rank]; is_elastic_) {
    return member.place ? fmt::format("worker {} (on {})", *member.place, member.host)
                        : fmt::format("an evaluator (on {})", member.host);
  }
  return fmt::format("worker {} (rank {} on {})", worker, known_as(rank), members_[rank].host);
}

std::string Roster::describe_ps(PsIndex ps) const {
  const Rank rank = ps_.at(ps);
  if (is_elastic_) return fmt::format("ps {} (at {})", ps, members_[rank].host);
  return fmt::format("ps {} (rank {} on {})", ps, known_as(rank), members_[rank].host);
}

std::string Roster::describe(Rank rank) const {
  return role(rank) == Role::ps ? describe_ps(ps_at(rank)) : describe_worker(worker_at(rank));
}

}  // namespace shardwell::wire
