#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shardwell/options.h"

// Ranks and their roles.

namespace shardwell::wire {

/// A process's address in the job.
using Rank = std::uint32_t;
/// An index among the workers, or among the ps ranks.
using WorkerIndex = std::uint32_t;
using PsIndex = std::uint32_t;

/// Numbers a worker's operations, so that a reply finds the one that asked.
using RequestId = std::uint64_t;
/// The request id of a message that belongs to no operation.
inline constexpr RequestId kNoRequest = 0;

/// The role and host of every rank. Workers and ps ranks are each numbered in rank order.
class Roster {
 public:
  struct RankInfo {
    Role role = Role::worker;
    std::string host;
    /// Of a worker in an elastic job: its index for the user. An evaluator has none.
    std::optional<std::uint32_t> place{};
    /// The launcher's rank, which counts evaluators too.
    std::optional<Rank> known_as{};
  };

  /// `members` is in rank order.
  explicit Roster(std::vector<RankInfo> members);

  /// For an elastic job, given the addresses of its ps ranks. Each worker that ever joins gets a
  /// new `WorkerIndex`, so that nothing meant for one can reach another.
  [[nodiscard]] static Roster elastic(const std::vector<std::string>& addresses);
  /// Adds a worker to an elastic job, and returns its rank.
  Rank seat(WorkerIndex worker, std::string host, std::optional<std::uint32_t> place);
  /// The worker's index for the user.
  [[nodiscard]] std::optional<std::uint32_t> place(WorkerIndex worker) const {
    return is_elastic_ ? members_[workers_.at(worker)].place : worker;
  }

  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] Role role(Rank rank) const { return members_.at(rank).role; }
  [[nodiscard]] const std::string& host(Rank rank) const { return members_.at(rank).host; }
  [[nodiscard]] Rank known_as(Rank rank) const { return members_.at(rank).known_as.value_or(rank); }
  [[nodiscard]] const std::vector<Rank>& ps() const { return ps_; }
  [[nodiscard]] const std::vector<Rank>& workers() const { return workers_; }
  [[nodiscard]] bool is_all_colocated() const {
    return ps_.size() == size() && workers_.size() == size();
  }
  [[nodiscard]] std::set<PsIndex> every_ps() const;
  /// The rank of ps 0, which coordinates the job.
  [[nodiscard]] Rank coordinator() const { return ps_.front(); }

  /// Throw an internal error for a rank that does not play the role.
  [[nodiscard]] WorkerIndex worker_at(Rank rank) const;
  [[nodiscard]] PsIndex ps_at(Rank rank) const;

  /// Whether two ranks exchange messages. Workers never talk to each other.
  [[nodiscard]] bool talk(Rank a, Rank b) const {
    return role(a) != Role::worker || role(b) != Role::worker;
  }

  /// "worker 3 (rank 5 on n07)"
  [[nodiscard]] std::string describe_worker(WorkerIndex worker) const;
  [[nodiscard]] std::string describe_ps(PsIndex ps) const;
  /// As a worker if it is one, else as a ps.
  [[nodiscard]] std::string describe(Rank rank) const;

 private:
  std::vector<RankInfo> members_;
  std::vector<Rank> ps_;
  std::vector<Rank> workers_;
  bool is_elastic_ = false;
};

}  // namespace shardwell::wire
