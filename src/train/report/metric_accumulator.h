#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/features/feature_encoding.h"
#include "shardwell/worker.h"
#include "train/model/loss_function.h"

// Loss, accuracy, AUC and the other metrics.

namespace shardwell::train {

struct Metric {
  std::string name;
  double value = 0;
  bool is_count = false;
  bool higher_is_better = false;
};

/// In the order in which they are shown.
using Metrics = std::vector<Metric>;

/// Accumulates the sums from which metrics are computed, so that workers never average averages.
class MetricAccumulator {
 public:
  /// A binary job calls a sample positive if its probability is above `threshold`.
  MetricAccumulator(const data::LabelEncoding& target, double threshold);

  void add(std::span<const Outcome> outcomes);

  /// Collective: sums over all workers.
  void combine(Worker& worker);

  /// Its sums and counts that are not 0, by place, for a checkpoint.
  using Totals = std::map<std::size_t, double>;
  [[nodiscard]] Totals totals() const;
  void merge(const Totals& totals);
  /// Adds the outcomes, and returns the totals of just those.
  [[nodiscard]] Totals add_and_total(std::span<const Outcome> outcomes);

  [[nodiscard]] double samples() const { return sums_[kSamples]; }
  [[nodiscard]] double loss() const;
  [[nodiscard]] Metrics metrics(const std::string& prefix) const;

 private:
  enum Sum : std::uint8_t {  // Checkpoints know these by their numbers.
    kSamples,
    kWeight,
    kLoss,
    kCorrect,
    kError,
    kSquaredError,
    kTp,
    kFp,
    kTn,
    kFn,
    kSums
  };

  data::TaskKind task_;
  double unit_;  // Of a regression's label.
  double threshold_logit_;
  std::array<double, kSums> sums_{};
  std::vector<std::int64_t> histogram_;  // By ascending logit: negatives, then positives.
};

}  // namespace shardwell::train
