#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "wire/port.h"

namespace shardwell::server {

/// Decides which commits form a step, and when. It runs on ps 0.
///
/// Each active worker has a clock that counts its commits. A commit at clock c is held until every
/// active clock has reached c - K. Sync mode is K = 0, and the commits that are released together
/// form one step. In async mode each commit is a step, and K is the staleness bound, if there is
/// one.
class StepSequencer {
 public:
  /// Gets the workers, in ascending order, whose commits are to form a step.
  using Release = std::function<void(std::vector<wire::WorkerIndex>)>;

  /// Every worker starts active.
  StepSequencer(const wire::JobContext& context, Release release);

  /// Numbers steps from `step` + 1. Call it before the first step.
  void resume_after(std::uint64_t step) { steps_ = step; }

  /// Makes an inactive worker active, with the clock of the slowest.
  void activate(wire::WorkerIndex worker);

  /// Stops steps from waiting for the worker.
  void deactivate(wire::WorkerIndex worker);

  /// Deactivates the worker, and discards its held commit.
  void withdraw(wire::WorkerIndex worker);
  /// Grows the set of workers. New ones are inactive.
  void make_room(std::size_t workers) { workers_.resize(workers); }

  /// Holds a commit. `fault` says why its step must be rejected, if it must.
  void commit(wire::WorkerIndex worker, const std::string& fault);

  /// Notes that the fault of the worker's last commit is not known until `receive_check`.
  void await_check(wire::WorkerIndex worker) { unchecked_.insert(worker); }
  /// Returns the verdict on a step that has awaited only this check. Throws as `number` does.
  [[nodiscard]] std::optional<wire::StepVerdict> receive_check(wire::WorkerIndex worker,
                                                               std::string fault);
  [[nodiscard]] bool awaits_checks() const { return !unchecked_.empty(); }

  /// Like `commit`, for one that only reads. In async mode it is released at once, and moves no
  /// clock.
  void read(wire::WorkerIndex worker, const std::string& fault);

  /// Throws a `diverged` error if this fault would be one too many in a row for the worker.
  void check_rejections(wire::WorkerIndex worker, const std::string& fault) const;

  /// Releases the commits that need not be held any longer.
  void release();

  /// Takes back a released commit that has not become a step.
  void hold_again(wire::WorkerIndex worker) { commit(worker, workers_[worker].fault); }

  /// The first fault among the commits of these workers. Empty if there is none.
  [[nodiscard]] std::string fault_of(const std::vector<wire::WorkerIndex>& workers) const;

  /// Gives a step that is certain to be applied its number and its fault, or has it await a
  /// verdict. Throws a `diverged` error when a worker has had too many rejected in a row.
  void number(wire::StepOrder& order);

  /// The workers whom a held commit waits for.
  [[nodiscard]] std::vector<wire::WorkerIndex> awaited() const;

  [[nodiscard]] std::uint64_t steps() const { return steps_; }

 private:
  struct Worker {
    std::optional<std::uint64_t> clock;  // Unset while inactive.
    std::string fault;
    std::uint32_t rejections = 0;  // In a row.
  };

  void set_clock(wire::WorkerIndex worker, std::optional<std::uint64_t> clock);
  [[nodiscard]] std::uint64_t slowest() const;
  [[nodiscard]] bool are_checked(const std::vector<wire::WorkerIndex>& workers) const;
  /// Returns the step's fault, and counts its rejection.
  std::string judge(const wire::StepOrder& order);

  wire::JobContext context_;
  Release release_;
  std::optional<std::uint64_t> staleness_;
  std::vector<Worker> workers_;
  std::map<std::uint64_t, std::size_t>
      workers_by_clock_;  // How many active workers stand at each clock.
  std::multimap<std::uint64_t, wire::WorkerIndex> held_;  // By clock.
  std::set<wire::WorkerIndex> unchecked_;
  std::optional<wire::StepOrder> unjudged_;
  std::uint64_t steps_ = 0;
  std::uint64_t rejected_ = 0;
};

}  // namespace shardwell::server
