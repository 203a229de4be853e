#include "train/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "data/formats/cells.h"
#include "data/sampling/shuffle.h"
#include "train/model/staleness.h"

namespace shardwell::train {
namespace {

[[noreturn]] void refuse(const std::string& why) { throw Error(ErrorCategory::usage, why); }

std::uint64_t divide_up(std::uint64_t value, std::uint64_t by) { return (value + by - 1) / by; }

// Small data gets small batches and more epochs, or it would see too few updates to learn.
std::uint64_t default_batch(std::uint64_t rows, int commits) {
  return std::max<std::uint64_t>(
      16, std::min<std::uint64_t>(256, rows / 32) / static_cast<std::uint64_t>(commits));
}

/// Whether a tenth of the rows in a bounded sample have an id that no other has.
bool has_rare_ids(const data::TrainingData& training_data, std::uint64_t seed) {
  constexpr std::size_t kMostIds = 500'000;
  const data::SampleOrder order(training_data.train->rows(), seed);
  std::vector<std::pair<std::uint64_t, std::uint64_t>> occurrences;  // An id and its row.
  data::Batch batch;
  std::uint64_t rows = 0;
  for (; rows < std::min(training_data.train->rows(), kMostIds) && occurrences.size() < kMostIds;
       ++rows) {
    training_data.train->gather(std::array{order.at(rows)}, batch);
    for (const std::uint64_t id : batch.ids) occurrences.emplace_back(id, rows);
  }
  std::ranges::sort(occurrences);
  std::vector<bool> is_rare(rows);
  for (std::size_t i = 0; i < occurrences.size(); ++i) {
    const auto [id, row] = occurrences[i];
    const bool repeats = (i > 0 && occurrences[i - 1].first == id) ||
                         (i + 1 < occurrences.size() && occurrences[i + 1].first == id);
    if (!repeats) is_rare[row] = true;
  }
  return 10 * static_cast<std::uint64_t>(std::ranges::count(is_rare, true)) >= rows;
}

// Class weights make the model's probabilities wrong on purpose, so its loss misleads.
std::optional<std::string> monitor_of(const TrainConfig& config,
                                      const data::TrainingData& training_data) {
  if (config.monitor || (!training_data.validation && !config.patience)) return config.monitor;
  const bool is_binary = training_data.encoding.target.task == data::TaskKind::binary;
  return config.class_weight && is_binary ? "val_auc" : "val_loss";
}

// The metric of a short epoch is noisy, and such epochs are cheap. A cosine schedule must run to
// its end.
std::optional<std::uint64_t> patience_of(const TrainConfig& config, const TrainingPlan& plan) {
  if (config.patience || config.epochs || !plan.monitor || config.decay == Decay::cosine)
    return config.patience;
  return std::clamp<std::uint64_t>(divide_up(1200, plan.steps_per_epoch), 2, 10);
}

std::uint64_t default_epochs(const TrainConfig& config, const data::TrainingData& training_data,
                             const TrainingPlan& plan, const data::Logger& logger) {
  constexpr std::uint64_t kUsual = 10;
  constexpr std::uint64_t kMost = 100;
  if (plan.patience && config.decay != Decay::cosine) return kMost;
  if (config.steps_per_epoch) return kUsual;
  const std::uint64_t enough = std::min(divide_up(500, plan.steps_per_epoch), kMost);
  const bool has_embeddings =
      config.model != ModelKind::linear && training_data.encoding.fields() > 0;
  if (enough >= kUsual || plan.monitor || !has_embeddings ||
      !has_rare_ids(training_data, config.seed)) {
    return std::max(enough, kUsual);
  }
  logger(fmt::format(
      "many ids are rare, and more than {} epoch{} would learn their rows by heart (see --epochs)",
      enough, enough == 1 ? "" : "s"));
  return enough;
}

// On tabular data the layers fit noise before the embeddings have learnt much. Images gain nothing.
double default_dropout(const TrainConfig& config, const data::TrainingData& training_data) {
  return config.epochs || training_data.encoding.schema.format == data::FileFormat::idx ? 0 : 0.3;
}

Schedule schedule_of(const TrainConfig& config, const TrainingPlan& plan) {
  Schedule schedule{.warmup_steps = config.warmup_steps};
  if (config.decay == Decay::step) {
    schedule.decay = StepDecay{config.decay_epochs * plan.steps_per_epoch, config.decay_factor};
  } else if (config.decay == Decay::cosine) {
    const std::uint64_t steps = plan.epochs * plan.steps_per_epoch;
    schedule.decay = CosineDecay{steps - std::min(steps - 1, config.warmup_steps)};
  }
  return schedule;
}

// From zero, Adagrad's first step is as long for an id seen once as for one seen in every sample.
// So it starts as if one sample had already had a gradient of 1.
Optimizer damped(Optimizer optimizer, std::uint64_t batch) {
  const double share = 1 / static_cast<double>(batch);
  std::visit(
      [&](auto& chosen) {
        if constexpr (requires { chosen.initial_accumulator; })
          chosen.initial_accumulator = share * share;
      },
      optimizer);
  return optimizer;
}

TableOptions table_options(const TrainConfig& config, const TrainingPlan& plan,
                           const Initializer& init) {
  return {.init = init,
          .optimizer = damped(spread_over(config.table_optimizer, plan.commits), plan.batch),
          .schedule = plan.tensors.schedule,
          .admit_after = config.admit_after,
          .evict_after = config.evict_after,
          .evict_when_full = config.evict_when_full,
          .storage = config.table_storage};
}

/// The share of each class in a bounded sample, with none quite 0.
std::vector<double> class_shares(const data::TrainingData& training_data, std::uint64_t seed) {
  const data::SampleOrder order(training_data.train->rows(), seed);
  const std::uint64_t rows = std::min<std::uint64_t>(training_data.train->rows(), 1U << 18U);
  std::vector<double> shares(training_data.encoding.target.classes.size());
  std::vector<std::uint64_t> sample(rows);  // Drawn first, so that the cache misses overlap.
  for (std::uint64_t i = 0; i < rows; ++i) sample[i] = order.at(i);
  for (const std::uint64_t row : sample)
    ++shares[static_cast<std::size_t>(training_data.train->label(row))];
  for (double& share : shares) share = std::max(share, 0.5) / static_cast<double>(rows);
  return shares;
}

std::vector<float> parse_class_weights(std::string_view list, const data::LabelEncoding& target) {
  std::vector<float> weights(target.classes.size(), 1);
  while (!list.empty()) {
    // A label may hold commas and equals signs of its own, as "<=50K" does.
    std::size_t end = 0;
    std::optional<std::size_t> found;
    std::optional<double> weight;
    for (; !(found && weight >= 0 && weight <= 1e12) && end <= list.size(); ++end) {
      end = std::min(list.size(), list.find(',', end));
      const std::size_t equals = list.substr(0, end).rfind('=');
      if (equals == std::string_view::npos) continue;
      found = data::find_class(target, list.substr(0, equals));
      weight = data::parse_number(data::trimmed(list.substr(equals + 1, end - equals - 1)), '.');
    }
    if (!(found && weight >= 0 && weight <= 1e12)) {
      refuse(fmt::format(
          "--class-weight: {} is not LABEL=WEIGHT for a label of this data, such as {}=5",
          data::in_quotes(list), target.classes.back()));
    }
    weights[*found] = static_cast<float>(*weight);
    list.remove_prefix(std::min(end, list.size()));
  }
  return weights;
}

void weigh_classes(TrainingPlan& plan, const TrainConfig& config,
                   const data::TrainingData& training_data) {
  const data::LabelEncoding& target = training_data.encoding.target;
  const bool is_binary = target.task == data::TaskKind::binary;
  if (config.resample && !is_binary) refuse("--resample: this job does not have two classes");
  if (config.threshold.value_or(0.5) != 0.5 && !is_binary)
    refuse("--threshold: this job does not have two classes");
  if (config.class_weight && target.classes.empty())
    refuse("--class-weight: a regression has no classes");
  if (!is_binary && !config.class_weight) return;

  std::vector<double> shares = config.resample ? std::vector{1 - *config.resample, *config.resample}
                                               : class_shares(training_data, config.seed);
  if (config.class_weight == "balanced") {
    for (const double share : shares) {
      plan.class_weights.push_back(
          static_cast<float>(1 / (share * static_cast<double>(shares.size()))));
    }
  } else if (config.class_weight) {
    plan.class_weights = parse_class_weights(*config.class_weight, target);
  }
  for (std::size_t i = 0; i < plan.class_weights.size(); ++i) {
    shares[i] *= std::max(1e-6, static_cast<double>(plan.class_weights[i]));
  }
  if (is_binary) plan.first_logit = std::log(shares[1] / shares[0]);
}

}  // namespace

TrainingPlan::TrainingPlan(const TrainConfig& config, const data::TrainingData& training_data,
                           const Worker& worker, std::uint64_t earlier_batch,
                           const data::Logger& logger)
    : commits(worker.mode() == Mode::async ? worker.count() : 1),
      batch(config.batch.value_or(
          earlier_batch > 0 ? earlier_batch : default_batch(training_data.train->rows(), commits))),
      epoch_samples(config.steps_per_epoch ? *config.steps_per_epoch * batch
                                           : training_data.train->rows()),
      steps_per_epoch(divide_up(epoch_samples, batch)),
      monitor(monitor_of(config, training_data)),
      patience(patience_of(config, *this)),
      epochs(config.epochs ? *config.epochs : default_epochs(config, training_data, *this, logger)),
      dropout(config.dropout.value_or(default_dropout(config, training_data))),
      tensors{.optimizer = spread_over(config.optimizer, commits),
              .schedule = schedule_of(config, *this)},
      wide_table(table_options(config, *this, Constant{})),
      embeddings(table_options(config, *this, Uniform{})) {
  if (training_data.validation) validation_rows = training_data.validation->rows();
  if (config.validation_steps) {
    if (!training_data.validation)
      refuse("--validation-steps: give --validation or --validation-split");
    validation_rows = std::min(validation_rows, *config.validation_steps * batch);
  }
  weigh_classes(*this, config, training_data);
}

}  // namespace shardwell::train
