#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "shardwell/step.h"
#include "store/tensor/blocks.h"
#include "tests/sim/scenario.h"

namespace shardwell::test {

/// Knows from the scenario alone what each worker may see, and throws a `Violation` otherwise.
class Referee {
 public:
  /// A place in a worker's program: after `commits` commits of a phase.
  struct Place {
    std::size_t worker = 0;
    std::size_t phase = 0;
    std::size_t commits = 0;
  };

  explicit Referee(const Scenario& scenario);

  /// The worker has handed its client the commit that follows `place`.
  void committing(Place place) { submitted_[place.worker][place.phase] = place.commits + 1; }
  void committed(Place place, const StepResult& result);

  void pulled(Place place, std::size_t variable, const std::vector<float>& values) const;
  /// The mean gradient of each variable, for the commit that follows `place`.
  void read_means(Place place, const std::vector<std::span<const float>>& means) const;
  void pulled_rows(Place place, const std::vector<float>& rows) const;
  /// `chunks` are the ranges that no update may tear.
  void pulled_ledger(Place place, const std::vector<float>& values,
                     std::span<const store::ElementRange> chunks) const;

  /// The sum of index + 1 over the workers that take part in the phase's all-reduce.
  [[nodiscard]] std::int64_t reduction(std::size_t phase) const;

 private:
  struct SyncStep {
    std::uint64_t samples = 0;
    bool accepted = true;
    std::vector<std::vector<float>> values;  // By variable, after the step.
    std::vector<float> rows;                 // Of the scenario's ids.
  };

  [[nodiscard]] std::span<const Scenario::Commit> commits(std::size_t worker,
                                                          std::size_t phase) const;
  [[nodiscard]] std::size_t sync_steps_before(Place place) const {
    return phase_starts_[place.phase] + place.commits;
  }
  /// How many of the worker's commits before `place` must have been accepted.
  [[nodiscard]] std::uint64_t accepted_before(Place place) const;
  [[nodiscard]] bool holds_steps(Place place) const {
    return sync_ && !scenario_.programs[place.worker].only_reads;
  }
  void play_sync();

  const Scenario& scenario_;
  bool sync_;
  std::vector<std::size_t> phase_starts_;
  std::vector<SyncStep> steps_;                      // From step 0, the first values.
  std::vector<std::vector<std::size_t>> submitted_;  // By worker and phase.
  std::set<std::uint64_t> async_numbers_;
};

}  // namespace shardwell::test
