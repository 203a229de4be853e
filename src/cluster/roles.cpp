#include "cluster/roles.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

constexpr std::size_t kRanksPerPs = 4;  // When every rank is alone on its host.

[[noreturn]] void impossible(const std::string& why) { throw Error(ErrorCategory::usage, why); }

/// The ranks without a given role, in the order in which they become ps ranks: the first of each
/// host, then the second of each, and so on. In a round, hosts with ranks to spare come first.
struct Candidates {
  std::vector<std::size_t> ranks;
  std::size_t shared_hosts = 0;
};

Candidates candidates_of(std::span<const RankPlacement> seats) {
  Candidates candidates;
  std::map<std::uint32_t, std::size_t> population;
  for (const RankPlacement& seat : seats) {
    if (++population[seat.host] == 2) ++candidates.shared_hosts;
  }
  std::map<std::uint32_t, std::size_t> seen;
  std::vector<std::size_t> round(seats.size());
  for (std::size_t rank = 0; rank < seats.size(); ++rank) {
    if (seats[rank].role) continue;
    round[rank] = seen[seats[rank].host]++;
    candidates.ranks.push_back(rank);
  }
  std::ranges::stable_sort(candidates.ranks, {}, [&](std::size_t rank) {
    return std::pair(round[rank], population[seats[rank].host] == 1);
  });
  return candidates;
}

/// How many candidates must serve, beside the `given` ranks that were told to.
std::size_t still_needed(std::size_t ranks, std::size_t given, const Candidates& candidates,
                         Ps ps) {
  if (ps.kind == Ps::Kind::automatic) {
    if (given > 0) return 0;
    const std::size_t wanted = candidates.shared_hosts > 0
                                   ? candidates.shared_hosts
                                   : std::max<std::size_t>(1, ranks / kRanksPerPs);
    return std::min(wanted, candidates.ranks.size());
  }
  if (ps.count < 1) impossible(fmt::format("a job needs at least 1 ps, not {}", ps.count));
  const auto wanted = static_cast<std::size_t>(ps.count);
  if (wanted >= ranks) {
    impossible(fmt::format(
        "{} ps ranks leave no worker in a job of {} rank{}. Start at least {} ranks, ask for fewer "
        "ps ranks, or make them colocated",
        wanted, ranks, ranks == 1 ? "" : "s", wanted + 1));
  }
  if (given > wanted || wanted - given > candidates.ranks.size()) {
    impossible(fmt::format(
        "{} ps ranks were asked for, but {} ranks were given a role that serves and {} were given "
        "none. Leave out the count, or the roles",
        wanted, given, candidates.ranks.size()));
  }
  return wanted - given;
}

}  // namespace

void choose_evaluators(std::span<std::optional<Role>> roles, int wanted) {
  std::ptrdiff_t count = std::ranges::count(roles, std::optional(Role::evaluator));
  for (auto role = roles.rbegin(); role != roles.rend() && count < wanted; ++role) {
    if (*role) continue;
    *role = Role::evaluator;
    ++count;
  }
  if (wanted < 0 || count < wanted || count == std::ssize(roles)) {
    const auto asked = wanted != 0 ? wanted : count;
    impossible(fmt::format(
        "a job of {} rank{} cannot have {} evaluator{}. They need ranks beside those that train",
        roles.size(), roles.size() == 1 ? "" : "s", asked, asked == 1 ? "" : "s"));
  }
}

std::vector<Role> assign_roles(std::span<const RankPlacement> seats, Ps ps) {
  const bool alone = seats.size() == 1 && (ps == Ps::automatic() || ps == Ps::dedicated(1));
  const bool colocated = alone || ps == Ps::colocated();

  std::vector<Role> roles;
  for (const RankPlacement& seat : seats) {
    roles.push_back(seat.role.value_or(colocated ? Role::colocated : Role::worker));
  }
  const auto count = [&](Role role) {
    return static_cast<std::size_t>(std::ranges::count(roles, role));
  };
  if (!colocated) {
    const Candidates candidates = candidates_of(seats);
    const std::size_t needed =
        still_needed(seats.size(), seats.size() - count(Role::worker), candidates, ps);
    for (const std::size_t rank : std::span(candidates.ranks).first(needed)) roles[rank] = Role::ps;
  }

  if (count(Role::worker) == roles.size()) {
    impossible("every rank was given the role worker, so the job has no ps. Give one the role ps");
  }
  if (count(Role::ps) == roles.size()) {
    impossible("every rank is a ps, so the job has no worker. Give one the role worker");
  }
  return roles;
}

}  // namespace shardwell::cluster
