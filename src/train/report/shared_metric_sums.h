#pragma once

#include <cstdint>
#include <vector>

#include "shardwell/worker.h"
#include "train/report/metric_accumulator.h"

namespace shardwell::train {

/// Metric sums in a table on the ps ranks. They change with steps, so they match what a checkpoint
/// has trained on, and outlive the workers.
class SharedMetricSums {
 public:
  SharedMetricSums(Worker& worker, std::string_view name)
      : table_(worker.table(name, 1, {.init = Constant{}})) {}

  /// `offset` is where in the epoch these samples lie.
  void add(Step& step, std::uint64_t offset, const MetricAccumulator::Totals& totals) const {
    constexpr unsigned kExactBits =
        24;  // A float counts up to 2^24, and then another row takes over.
    std::vector<std::uint64_t> ids;
    std::vector<float> values;
    for (const auto& [place, total] : totals) {
      ids.push_back(offset >> kExactBits << kPlaceBits | place);
      values.push_back(static_cast<float>(total));
    }
    step.add(table_, ids, values);
  }

  /// Adds the sums to the accumulator, and has the step reset them to 0.
  void drain(Step& step, MetricAccumulator& accumulator) const {
    std::vector<std::uint64_t> all;
    MetricAccumulator::Totals totals;
    table_.scan([&](std::span<const std::uint64_t> ids, std::span<const float> values) {
      all.insert(all.end(), ids.begin(), ids.end());
      for (std::size_t i = 0; i < ids.size(); ++i)
        totals[ids[i] % (1U << kPlaceBits)] += static_cast<double>(values[i]);
    });
    accumulator.merge(totals);
    step.assign(table_, all, std::vector<float>(all.size()));
  }

 private:
  static constexpr unsigned kPlaceBits = 20;

  Table table_;
};

}  // namespace shardwell::train
