#include "train/learner.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwell::train {
namespace {

/// From 1, and only if the last epoch's validation loss is a tenth higher.
std::optional<std::size_t> best_epoch_if_overfitted(std::span<const RunState::Epoch> epochs) {
  std::vector<double> losses;
  for (const RunState::Epoch& epoch : epochs) {
    const auto loss = std::ranges::find(epoch.metrics, "val_loss", &Metric::name);
    if (loss == epoch.metrics.end()) return std::nullopt;
    losses.push_back(loss->value);
  }
  const auto best = std::ranges::min_element(losses);
  if (best == losses.end() || losses.back() <= 1.1 * *best) return std::nullopt;
  return best - losses.begin() + 1;
}

}  // namespace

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
             config.threshold},
      objective_{corpus.encoding.target.task, plan.class_weights},
      order_(corpus.train->rows(), config.seed),
      model_(worker, facts_.architecture, plan, config.precision, first) {
  if (config.resample) {
    resampler_.emplace(*corpus.train, *config.resample, config.seed, config.data.cache);
    facts_.logit_offset = resampler_->logit_offset();
  }
  static_cast<void>(stopping_after({}));  // Refuses an unknown --monitor before any training.
  progress.line(fmt::format("shardwell: {}", describe(worker, precision())));
  if (precision() != config.precision)
    progress.line("--precision is for GPUs, so this job multiplies in float32");
  progress.line(fmt::format("{} training and {} validation rows; {}", corpus.train->rows(),
                            validation_rows(), describe(facts_.architecture, model_.parameters())));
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
  load(*corpus_.train, samples, objective_,
       [this](std::uint64_t at) { return resampler_ ? resampler_->at(at) : order_.at(at); });
  prefetched_ = samples;
}

void Learner::train(Work samples, Step& step) {
  if (prefetched_ != samples) prefetch(samples);
  prefetched_.reset();
  has_outcomes_ = samples.size() > 0;
  if (has_outcomes_) model_.passes().train({config_.dropout, config_.seed, samples.begin}, step);
}

std::span<const Outcome> Learner::outcomes() {
  return has_outcomes_ ? model_.passes().outcomes() : std::span<const Outcome>();
}

// The same rows in each epoch, with corrected probabilities.
void Learner::validate(Work rows, Tally& tally) {
  constexpr std::uint64_t kBatch = 512;
  const Objective objective{
      corpus_.encoding.target.task, {}, static_cast<float>(facts_.logit_offset)};
  const data::SampleOrder order(validation_rows(), config_.seed);
  const bool takes_all = plan_.validation_rows == validation_rows();
  const auto load_from = [&](std::uint64_t begin) {
    load(*corpus_.validation, {std::min(rows.end, begin), std::min(rows.end, begin + kBatch)},
         objective, [&](std::uint64_t at) { return takes_all ? at : order.at(at); });
  };
  Passes& passes = model_.passes();
  passes.pull();
  load_from(rows.begin);
  for (std::uint64_t begin = rows.begin; begin < rows.end; begin += kBatch) {
    passes.evaluate();
    load_from(begin + kBatch);
    tally.add(passes.outcomes());
  }
}

Metrics Learner::metrics_of(const Tally& training, const Tally& validation) const {
  Metrics metrics = training.metrics("");
  if (corpus_.validation)
    std::ranges::move(validation.metrics("val_"), std::back_inserter(metrics));
  return metrics;
}

std::optional<EarlyStopping> Learner::stopping_after(
    std::span<const RunState::Epoch> epochs) const {
  if (!config_.patience) return std::nullopt;
  EarlyStopping stopping(metrics_of(new_tally(), new_tally()), config_.monitor, *config_.patience);
  for (const RunState::Epoch& epoch : epochs) stopping.observe(epoch.metrics);
  return stopping;
}

std::string Learner::title_of(std::size_t epoch) const {
  return fmt::format("epoch {}/{}", epoch + 1, plan_.epochs);
}

void Learner::tell(std::size_t number, const RunState::Epoch& epoch) {
  progress_.line(fmt::format("{}  {}  {:.0f} samples/s", title_of(number), describe(epoch.metrics),
                             epoch.samples_per_second));
}

void Learner::clear_drafts() const {
  for (const char* file : {kModelFile, kHistoryFile, kSummaryFile, kCurvesFile})
    data::remove_drafts_of(config_.out.value() / file);
}

void Learner::write_results(const RunState& state) const {
  write_history(state);
  write_summary(
      config_.out.value() / kSummaryFile, worker_, state,
      {corpus_.train->rows(), validation_rows(), worker_.shards(), time_spent_, precision()});
}

void Learner::tell_end(const RunState& state) {
  for (const std::string& line : time_spent_.describe()) progress_.line(line);
  if (config_.patience)
    progress_.line(fmt::format("{} was best in epoch {}, whose model is kept", config_.monitor,
                               state.model_epoch));
  if (const auto best = best_epoch_if_overfitted(state.epochs); best && !config_.patience) {
    progress_.line(fmt::format(
        "val_loss was lowest in epoch {}, and has risen since. --patience would keep that model",
        *best));
  }
  progress_.line(config_.out ? "results are in " + config_.out->string()
                             : "no results were saved, because no --out was given");
}

}  // namespace shardwell::train
