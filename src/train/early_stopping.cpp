#include "train/early_stopping.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "shardwell/error.h"

namespace shardwell::train {

EarlyStopping::EarlyStopping(const Metrics& known, const std::string& monitor,
                             std::optional<std::uint64_t> patience)
    : place_(static_cast<std::size_t>(std::ranges::find(known, monitor, &Metric::name) -
                                      known.begin())),
      patience_(patience) {
  if (place_ < known.size()) return;
  std::vector<std::string> names;
  for (const Metric& metric : known) names.push_back(metric.name);
  throw Error(ErrorCategory::usage,
              fmt::format("the best epoch is chosen by {}, but this job has only: {}. Give "
                          "validation data, or name one of these in --monitor",
                          monitor, fmt::join(names, ", ")));
}

bool EarlyStopping::is_better(const RunState::Epoch& one, const RunState::Epoch& other) const {
  const Metric& own = one.metrics.at(place_);
  const double theirs = other.metrics.at(place_).value;
  if (std::isnan(theirs)) return !std::isnan(own.value);
  return own.higher_is_better ? own.value > theirs : own.value < theirs;
}

std::size_t EarlyStopping::best_of(Epochs epochs) const {
  if (epochs.empty()) return 0;
  const auto best = std::ranges::min_element(
      epochs, [this](const auto& one, const auto& other) { return is_better(one, other); });
  return static_cast<std::size_t>(best - epochs.begin()) + 1;
}

}  // namespace shardwell::train
