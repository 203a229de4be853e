#include "train/learner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace shardwell::train {

Learner::Learner(Worker& worker, const Config& config, const data::Corpus& corpus, const Plan& plan,
                 const StoredModel* first, Progress& progress)
    : worker_(worker),
      config_(config),
      corpus_(corpus),
      plan_(plan),
      progress_(progress),
      facts_{corpus.encoding,
             {config.model, corpus.encoding, config.hidden, config.embedding_dim},
             0,
             config.threshold.value_or(0.5)},
      objective_{corpus.encoding.target.task, plan.class_weights},
      order_(corpus.train->rows(), config.seed),
      model_(worker, facts_.architecture, plan, config.precision, first),
      reports_(config.out.value_or(""), progress) {
  if (config.resample) {
    resampler_.emplace(*corpus.train, *config.resample, config.seed, config.data.cache);
    facts_.logit_offset = resampler_->logit_offset();
    // The corrected probability of a sample that the resampled model finds as likely as not.
    facts_.threshold = config.threshold.value_or(1 / (1 + std::exp(-facts_.logit_offset)));
  }
  if (plan.monitor)
    stopping_.emplace(metrics_of(training_tally(), validation_tally()), *plan.monitor,
                      plan.patience);
  progress.line(fmt::format("shardwell: {}", describe(worker, precision())));
  if (precision() != config.precision)
    progress.line("--precision is for GPUs, so this job multiplies in float32");
  progress.line(fmt::format("{} training and {} validation rows; {}", corpus.train->rows(),
                            validation_rows(), describe(facts_.architecture, model_.parameters())));
  if (config.resample && !config.threshold) {
    progress.line(fmt::format(
        "under --resample a row counts as positive above a probability of {:.4g} (see --threshold)",
        facts_.threshold));
  }
  if (plan.patience && !config.patience) {
    progress.line(
        fmt::format("training stops once {} has not improved for {} epochs (see --patience)",
                    *plan.monitor, *plan.patience));
  }
}

template <class RowAt>
void Learner::load(data::Dataset& dataset, Work positions, const Objective& objective,
                   RowAt row_at) {
  prefetched_.reset();
  if (positions.size() == 0) return;
  rows_.resize(positions.size());
  for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i] = row_at(positions.begin + i);
  model_.passes().load(dataset, rows_, objective);
}

void Learner::prefetch(Work samples) {
  load(*corpus_.train, samples, objective_, [this](std::uint64_t at) { return training_row(at); });
  prefetched_ = samples;
}

void Learner::train(Work samples, Step& step) {
  if (prefetched_ != samples) prefetch(samples);
  prefetched_.reset();
  has_outcomes_ = samples.size() > 0;
  if (has_outcomes_) model_.passes().train({plan_.dropout, config_.seed, samples.begin}, step);
}

std::span<const Outcome> Learner::outcomes() {
  return has_outcomes_ ? model_.passes().outcomes() : std::span<const Outcome>();
}

template <class RowAt>
void Learner::score(data::Dataset& dataset, Work positions, const Objective& objective,
                    RowAt row_at, Tally& tally) {
  constexpr std::uint64_t kBatch = 512;
  const auto load_from = [&](std::uint64_t begin) {
    load(dataset, {std::min(positions.end, begin), std::min(positions.end, begin + kBatch)},
         objective, row_at);
  };
  Passes& passes = model_.passes();
  passes.pull();
  load_from(positions.begin);
  for (std::uint64_t begin = positions.begin; begin < positions.end; begin += kBatch) {
    passes.evaluate();
    load_from(begin + kBatch);
    tally.add(passes.outcomes());
  }
}

// The same rows in each epoch, with corrected probabilities.
void Learner::validate(Work rows, Tally& tally) {
  const Objective objective{
      corpus_.encoding.target.task, {}, static_cast<float>(facts_.logit_offset)};
  const data::SampleOrder order(validation_rows(), config_.seed);
  const bool takes_all = plan_.validation_rows == validation_rows();
  score(
      *corpus_.validation, rows, objective,
      [&](std::uint64_t at) { return takes_all ? at : order.at(at); }, tally);
}

void Learner::rescore(Work samples, Tally& tally) {
  score(
      *corpus_.train, samples, objective_, [this](std::uint64_t at) { return training_row(at); },
      tally);
}

Metrics Learner::metrics_of(const Tally& training, const Tally& validation) const {
  Metrics metrics = training.metrics("");
  if (corpus_.validation)
    std::ranges::move(validation.metrics("val_"), std::back_inserter(metrics));
  return metrics;
}

bool Learner::ends_after(EarlyStopping::Epochs epochs) const {
  return epochs.size() >= plan_.epochs || (stopping_ && stopping_->should_stop(epochs));
}

// An earlier run may have ranked its epochs otherwise, so the kept model need not be the best yet.
bool Learner::is_worth_keeping(const RunState& state) const {
  if (!stopping_) return ends_after(state.epochs);
  return state.model_epoch == 0 ||
         stopping_->is_better(state.epochs.back(), state.epochs[state.model_epoch - 1]);
}

void Learner::check_progress(const RunState& state) const {
  const std::uint64_t begun = state.epochs.size() + (state.is_between_epochs() ? 0 : 1);
  if (begun <= plan_.epochs) return;
  throw Error(ErrorCategory::usage,
              fmt::format("--epochs: the job {} has reached epoch {}, which is more than {}",
                          worker_.is_elastic() ? "on the servers" : "in " + config_.out->string(),
                          begun, plan_.epochs));
}

std::string Learner::title_of(std::size_t epoch) const {
  return fmt::format("epoch {}/{}", epoch + 1, plan_.epochs);
}

void Learner::tell(std::size_t number, const RunState::Epoch& epoch) {
  const double rate = epoch.samples_per_second;
  progress_.line(fmt::format("{}  {}{}", title_of(number), describe(epoch.metrics),
                             rate > 0 ? fmt::format("  {:.0f} samples/s", rate) : ""));
}

void Learner::write_results(const RunState& state) {
  write_history(state);
  reports_.write_summary(
      worker_, state,
      {corpus_.train->rows(), validation_rows(), worker_.shards(), time_spent_, precision()});
}

void Learner::tell_end(const RunState& state) {
  for (const std::string& line : time_spent_.describe()) progress_.line(line);
  if (stopping_) {
    const std::size_t best = stopping_->best_of(state.epochs);
    progress_.line(
        best == state.model_epoch
            ? fmt::format("{} was best in epoch {}{}", *plan_.monitor, best,
                          config_.out ? ", whose model is kept" : "")
            : fmt::format("the model is that of epoch {}. Epoch {} had a better {}, but its model "
                          "has not been kept",
                          state.model_epoch, best, *plan_.monitor));
  }
  if (!config_.out) return progress_.line("no results were saved, because no --out was given");
  const auto& unwritten = reports_.unwritten();
  progress_.line(fmt::format("results are in {}{}{}", config_.out->string(),
                             unwritten.empty() ? "" : ", but for ", fmt::join(unwritten, ", ")));
}

}  // namespace shardwell::train
