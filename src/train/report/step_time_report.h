#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwell/worker.h"

namespace shardwell::train {

/// Each worker's time in the steps of this run, for the report and for finding stragglers.
class StepTimeReport {
 public:
  struct Account {
    Timing seconds;
    std::uint64_t samples = 0;
    std::array<char, 64> host{};
  };

  StepTimeReport();

  /// Counts the time between two readings, and the samples that this worker took in it.
  void add(const Timing& from, const Timing& to, std::uint64_t samples);

  /// Collective, once: learns the other workers' accounts. Until then there is only this one's.
  void gather(Worker& worker);

  [[nodiscard]] const std::vector<Account>& accounts() const { return accounts_; }

  /// The worker that computes clearly longer for a sample than the others do.
  [[nodiscard]] std::optional<std::size_t> straggler() const;

  /// A line or two for the user; none if there were no steps.
  [[nodiscard]] std::vector<std::string> describe() const;

 private:
  /// The slowest worker, and its time for a sample over the others' median.
  [[nodiscard]] std::pair<std::size_t, double> slowest() const;

  std::vector<Account> accounts_;
};

}  // namespace shardwell::train
