#include "train/training_session.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace shardwell::train {

TrainingSession::TrainingSession(Worker& worker, const TrainConfig& config,
                                 const data::TrainingData& training_data, const TrainingPlan& plan,
                                 const StoredModel* first, Console& console)
    : worker_(worker),
      config_(config),
      training_data_(training_data),
      plan_(plan),
      console_(console),
      metadata_{training_data.encoding,
                {config.model, training_data.encoding, config.hidden, config.embedding_dim},
                0,
                config.threshold.value_or(0.5)},
      objective_{training_data.encoding.target.task, plan.class_weights},
      order_(training_data.train->rows(), config.seed),
      model_(worker, metadata_.architecture, plan, config.precision, first),
      reports_(config.out.value_or(""), console) {
  if (config.resample) {
    resampler_.emplace(*training_data.train, *config.resample, config.seed, config.data.cache);
    metadata_.logit_offset = resampler_->logit_offset();
    // The corrected probability of a sample that the resampled model finds as likely as not.
    metadata_.threshold = config.threshold.value_or(1 / (1 + std::exp(-metadata_.logit_offset)));
  }
  if (plan.monitor)
    stopping_.emplace(metrics_of(training_accumulator(), validation_accumulator()), *plan.monitor,
                      plan.patience);
  console.line(fmt::format("shardwell: {}", describe(worker, precision())));
  if (precision() != config.precision)
    console.line("--precision is for GPUs, so this job multiplies in float32");
  console.line(fmt::format("{} training and {} validation rows; {}", training_data.train->rows(),
                           validation_rows(),
                           describe(metadata_.architecture, model_.parameters())));
  if (config.resample && !config.threshold) {
    console.line(fmt::format(
        "under --resample a row counts as positive above a probability of {:.4g} (see --threshold)",
        metadata_.threshold));
  }
  if (plan.patience && !config.patience) {
    console.line(
        fmt::format("training stops once {} has not improved for {} epochs (see --patience)",
                    *plan.monitor, *plan.patience));
  }
}

template <class RowAt>
void TrainingSession::load(data::Dataset& dataset, Work positions, const LossFunction& objective,
                           RowAt row_at) {
  prefetched_.reset();
  if (positions.size() == 0) return;
  rows_.resize(positions.size());
  for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i] = row_at(positions.begin + i);
  model_.passes().load(dataset, rows_, objective);
}

void TrainingSession::prefetch(Work samples) {
  load(*training_data_.train, samples, objective_,
       [this](std::uint64_t at) { return training_row(at); });
  prefetched_ = samples;
}

std::span<const Outcome> TrainingSession::train(Work samples, Step& step) {
  if (prefetched_ != samples) prefetch(samples);
  prefetched_.reset();
  has_outcomes_ = samples.size() > 0;
  if (!has_outcomes_) return {};
  return model_.passes().train({plan_.dropout, config_.seed, samples.begin}, step);
}

std::span<const Outcome> TrainingSession::outcomes() {
  return has_outcomes_ ? model_.passes().outcomes() : std::span<const Outcome>();
}

template <class RowAt>
void TrainingSession::score(data::Dataset& dataset, Work positions, const LossFunction& objective,
                            RowAt row_at, MetricAccumulator& accumulator) {
  constexpr std::uint64_t kBatch = 512;
  const auto load_from = [&](std::uint64_t begin) {
    load(dataset, {std::min(positions.end, begin), std::min(positions.end, begin + kBatch)},
         objective, row_at);
  };
  ComputeBackend& passes = model_.passes();
  passes.pull();
  load_from(positions.begin);
  for (std::uint64_t begin = positions.begin; begin < positions.end; begin += kBatch) {
    passes.evaluate();
    load_from(begin + kBatch);
    accumulator.add(passes.outcomes());
  }
}

// The same rows in each epoch, with corrected probabilities.
void TrainingSession::validate(Work rows, MetricAccumulator& accumulator) {
  const LossFunction objective{
      training_data_.encoding.target.task, {}, static_cast<float>(metadata_.logit_offset)};
  const data::SampleOrder order(validation_rows(), config_.seed);
  const bool takes_all = plan_.validation_rows == validation_rows();
  score(
      *training_data_.validation, rows, objective,
      [&](std::uint64_t at) { return takes_all ? at : order.at(at); }, accumulator);
}

void TrainingSession::rescore(Work samples, MetricAccumulator& accumulator) {
  score(
      *training_data_.train, samples, objective_,
      [this](std::uint64_t at) { return training_row(at); }, accumulator);
}

Metrics TrainingSession::metrics_of(const MetricAccumulator& training,
                                    const MetricAccumulator& validation) const {
  Metrics metrics = training.metrics("");
  if (training_data_.validation)
    std::ranges::move(validation.metrics("val_"), std::back_inserter(metrics));
  return metrics;
}

bool TrainingSession::ends_after(EarlyStopping::Epochs epochs) const {
  return epochs.size() >= plan_.epochs || (stopping_ && stopping_->should_stop(epochs));
}

// An earlier run may have ranked its epochs otherwise, so the kept model need not be the best yet.
bool TrainingSession::is_worth_keeping(const RunState& state) const {
  if (!stopping_) return ends_after(state.epochs);
  return state.model_epoch == 0 ||
         stopping_->is_better(state.epochs.back(), state.epochs[state.model_epoch - 1]);
}

void TrainingSession::check_progress(const RunState& state) const {
  const std::uint64_t begun = state.epochs.size() + (state.is_between_epochs() ? 0 : 1);
  if (begun <= plan_.epochs) return;
  throw Error(ErrorCategory::usage,
              fmt::format("--epochs: the job {} has reached epoch {}, which is more than {}",
                          worker_.is_elastic() ? "on the servers" : "in " + config_.out->string(),
                          begun, plan_.epochs));
}

std::string TrainingSession::title_of(std::size_t epoch) const {
  return fmt::format("epoch {}/{}", epoch + 1, plan_.epochs);
}

void TrainingSession::tell(std::size_t number, const RunState::Epoch& epoch) {
  const double rate = epoch.samples_per_second;
  console_.line(fmt::format("{}  {}{}", title_of(number), describe(epoch.metrics),
                            rate > 0 ? fmt::format("  {:.0f} samples/s", rate) : ""));
}

void TrainingSession::write_results(const RunState& state) {
  write_history(state);
  reports_.write_summary(worker_, state,
                         {training_data_.train->rows(), validation_rows(), worker_.shards(),
                          time_spent_, precision()});
}

void TrainingSession::end_epoch(RunState& state, const MetricAccumulator& training,
                                const MetricAccumulator& validation,
                                double samples_per_second) const {
  state.epochs.push_back({metrics_of(training, validation), samples_per_second});
  state.epoch_start = state.position;
  state.seconds = 0;
  state.untimed_samples = 0;
  state.totals.clear();
  if (is_worth_keeping(state)) state.model_epoch = state.epochs.size();
}

void TrainingSession::tell_end(const RunState& state) {
  for (const std::string& line : time_spent_.describe()) console_.line(line);
  if (stopping_) {
    const std::size_t best = stopping_->best_of(state.epochs);
    console_.line(
        best == state.model_epoch
            ? fmt::format("{} was best in epoch {}{}", *plan_.monitor, best,
                          config_.out ? ", whose model is kept" : "")
            : fmt::format("the model is that of epoch {}. Epoch {} had a better {}, but its model "
                          "has not been kept",
                          state.model_epoch, best, *plan_.monitor));
  }
  if (!config_.out) return console_.line("no results were saved, because no --out was given");
  const auto& unwritten = reports_.unwritten();
  console_.line(fmt::format("results are in {}{}{}", config_.out->string(),
                            unwritten.empty() ? "" : ", but for ", fmt::join(unwritten, ", ")));
}

}  // namespace shardwell::train
