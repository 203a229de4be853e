#include "train/report/metric_accumulator.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shardwell::train {
namespace {

constexpr std::size_t kBins = std::size_t{1} << 15U;

/// Bins are 0.0005 wide around a logit of 0, and widen smoothly to cover them all.
std::size_t bin_of(float logit) {
  const float squashed = logit / (std::abs(logit) + 8);
  if (std::isnan(squashed)) return logit > 0 ? kBins - 1 : 0;
  return std::min(kBins - 1, static_cast<std::size_t>((1 + squashed) * (kBins / 2.0F)));
}

std::size_t place_of(const Outcome& outcome) {
  return 2 * bin_of(outcome.output) + (outcome.label == 1 ? 1 : 0);
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

struct Areas {
  double roc = 0;
  double precision_recall = 0;  // As average precision.
};

// Samples that share a bin count as ties.
Areas areas_of(std::span<const std::int64_t> histogram) {
  Areas areas;
  double negatives = 0;
  double positives = 0;
  for (std::size_t bin = kBins; bin-- > 0;) {
    const auto more_negatives = static_cast<double>(histogram[2 * bin]);
    const auto more_positives = static_cast<double>(histogram[2 * bin + 1]);
    areas.roc += more_negatives * (positives + more_positives / 2);
    negatives += more_negatives;
    positives += more_positives;
    areas.precision_recall += more_positives * ratio(positives, positives + negatives);
  }
  return {ratio(areas.roc, positives * negatives), ratio(areas.precision_recall, positives)};
}

}  // namespace

MetricAccumulator::MetricAccumulator(const data::LabelEncoding& target, double threshold)
    : task_(target.task),
      unit_(target.deviation),
      threshold_logit_(std::log(threshold / (1 - threshold))),
      histogram_(task_ == data::TaskKind::binary ? 2 * kBins : 0) {}

void MetricAccumulator::add(std::span<const Outcome> outcomes) {
  for (const auto& [loss, weight, label, output] : outcomes) {
    sums_[kSamples] += 1;
    sums_[kWeight] += static_cast<double>(weight);
    sums_[kLoss] += static_cast<double>(weight * loss);
    if (task_ == data::TaskKind::multiclass) {
      sums_[kCorrect] += output == label ? 1 : 0;
    } else if (task_ == data::TaskKind::regression) {
      sums_[kError] += static_cast<double>(std::abs(output - label));
      sums_[kSquaredError] += static_cast<double>(loss);
    } else {
      const bool is_positive = label == 1;
      const bool says_positive = static_cast<double>(output) > threshold_logit_;
      sums_[kCorrect] += says_positive == is_positive ? 1 : 0;
      sums_[says_positive ? (is_positive ? kTp : kFp) : (is_positive ? kFn : kTn)] += 1;
      ++histogram_[place_of({loss, weight, label, output})];
    }
  }
}

void MetricAccumulator::combine(Worker& worker) {
  worker.all_reduce(sums_);
  if (!histogram_.empty()) worker.all_reduce(histogram_);
}

MetricAccumulator::Totals MetricAccumulator::totals() const {
  Totals totals;
  for (std::size_t place = 0; place < kSums + histogram_.size(); ++place) {
    const double total =
        place < kSums ? sums_.at(place) : static_cast<double>(histogram_[place - kSums]);
    if (total != 0) totals.emplace(place, total);
  }
  return totals;
}

MetricAccumulator::Totals MetricAccumulator::add_and_total(std::span<const Outcome> outcomes) {
  const auto before = std::exchange(sums_, {});
  add(outcomes);
  Totals totals;
  for (std::size_t place = 0; place < kSums; ++place) {
    totals.emplace(place, sums_.at(place));
    sums_.at(place) += before.at(place);
  }
  if (task_ != data::TaskKind::binary) return totals;
  for (const Outcome& outcome : outcomes) ++totals[kSums + place_of(outcome)];
  return totals;
}

void MetricAccumulator::merge(const Totals& totals) {
  for (const auto& [place, total] : totals) {
    if (place < kSums) {
      sums_.at(place) += total;
    } else {
      histogram_.at(place - kSums) += std::llround(total);
    }
  }
}

double MetricAccumulator::loss() const {
  return ratio(sums_[kLoss], sums_[kWeight]) * unit_ * unit_;
}

Metrics MetricAccumulator::metrics(const std::string& prefix) const {
  Metrics all{{prefix + "loss", loss()}};
  const auto add_score = [&](const char* name, double value) {
    all.push_back({prefix + name, value, false, true});
  };
  if (task_ == data::TaskKind::regression) {
    all.push_back({prefix + "mae", ratio(sums_[kError], sums_[kSamples]) * unit_});
    all.push_back(
        {prefix + "rmse", std::sqrt(ratio(sums_[kSquaredError], sums_[kSamples])) * unit_});
    return all;
  }
  add_score("accuracy", ratio(sums_[kCorrect], sums_[kSamples]));
  if (task_ == data::TaskKind::multiclass) return all;

  all.insert(all.end(), {{prefix + "tp", sums_[kTp], true, true},
                         {prefix + "fp", sums_[kFp], true},
                         {prefix + "tn", sums_[kTn], true, true},
                         {prefix + "fn", sums_[kFn], true}});
  add_score("precision", ratio(sums_[kTp], sums_[kTp] + sums_[kFp]));
  add_score("recall", ratio(sums_[kTp], sums_[kTp] + sums_[kFn]));
  const Areas areas = areas_of(histogram_);
  add_score("auc", areas.roc);
  add_score("prc", areas.precision_recall);
  return all;
}

}  // namespace shardwell::train
