#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "shardwell/error.h"
#include "train/tally.h"

namespace shardwell::train {

/// Watches one metric from epoch to epoch.
class EarlyStopping {
 public:
  /// Throws a usage error unless `known`, the metrics of any epoch, has `monitor`.
  EarlyStopping(const Metrics& known, const std::string& monitor, std::uint64_t patience)
      : place_(static_cast<std::size_t>(std::ranges::find(known, monitor, &Metric::name) -
                                        known.begin())),
        patience_(patience) {
    if (place_ < known.size()) return;
    std::vector<std::string> names;
    for (const Metric& metric : known) names.push_back(metric.name);
    throw Error(ErrorCategory::usage,
                fmt::format("--patience watches {}, but this job has only: {}. Give validation "
                            "data, or name one of these in --monitor",
                            monitor, fmt::join(names, ", ")));
  }

  /// Whether this epoch is the best so far.
  bool observe(const Metrics& metrics) {
    const Metric& metric = metrics[place_];
    const bool is_best =
        ++epochs_ == 1 || (metric.higher_is_better ? metric.value > best_ : metric.value < best_);
    if (is_best) {
      best_ = metric.value;
      best_epoch_ = epochs_;
    }
    return is_best;
  }

  [[nodiscard]] bool should_stop() const { return epochs_ - best_epoch_ >= patience_; }

 private:
  std::size_t place_;
  std::uint64_t patience_;
  std::uint64_t epochs_ = 0;
  std::uint64_t best_epoch_ = 0;
  double best_ = 0;
};

}  // namespace shardwell::train
