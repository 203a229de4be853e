#include "train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "data/resampler.h"
#include "data/shuffle.h"
#include "shardwell/cpu.h"
#include "train/early_stopping.h"
#include "train/model.h"
#include "train/progress.h"
#include "train/report.h"

namespace shardwell::train {
namespace {

using Clock = std::chrono::steady_clock;

/// Positions [begin, end) in some order of samples.
struct Stretch {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  [[nodiscard]] Stretch batch(std::uint64_t index, std::uint64_t batch) const {
    return {begin + index * batch, std::min(end, begin + (index + 1) * batch)};
  }
  [[nodiscard]] Stretch share_of(const Worker& worker) const {
    const auto index = static_cast<std::uint64_t>(worker.index());
    const auto count = static_cast<std::uint64_t>(worker.count());
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

data::Corpus load_corpus(Worker& worker, const Config& config, const data::Narrator& say) {
  std::array token{data::random_token()};
  worker.broadcast(token);
  return data::load_corpus(config.data, config.seed, {token[0], [&] { worker.barrier(); }}, say);
}

class Trainer {
 public:
  Trainer(Worker& worker, const Config& config)
      : worker_(worker),
        config_(config),
        progress_(worker.is_chief()),
        corpus_(load_corpus(worker, config, narrator())),
        plan_(config, corpus_, worker, narrator()),
        facts_{corpus_.encoding,
               {config.model, corpus_.encoding, config.hidden, config.embedding_dim},
               0,
               config.threshold},
        objective_{target().task, plan_.class_weights},
        order_(corpus_.train->rows(), config.seed),
        model_(worker, facts_.architecture, plan_) {
    if (config.resample) {
      resampler_.emplace(*corpus_.train, *config.resample, config.seed, config.data.cache);
      facts_.logit_offset = resampler_->logit_offset();
    }
    if (config.patience)
      stopping_.emplace(metrics_of(new_tally(), new_tally()), config.monitor, *config.patience);
  }

  void run() {
    Summary summary{.train_rows = corpus_.train->rows(),
                    .validation_rows = corpus_.validation ? corpus_.validation->rows() : 0};
    progress_.line(fmt::format("shardwell: {}", describe(worker_)));
    progress_.line(fmt::format("{} training and {} validation rows; {}", summary.train_rows,
                               summary.validation_rows,
                               describe(facts_.architecture, model_.parameters())));

    std::vector<double> rates;
    while (rates.size() < plan_.epochs && !(stopping_ && stopping_->should_stop())) {
      rates.push_back(run_epoch(rates.size()));
      if (stopping_ ? stopping_->observe(history_.back()) : rates.size() == plan_.epochs) {
        summary.model_epoch = rates.size();
        if (writes()) model_.save(*config_.out / "model.safetensors", facts_);
      }
    }
    if (stopping_)
      progress_.line(fmt::format("{} was best in epoch {}, whose model is kept", config_.monitor,
                                 summary.model_epoch));
    if (!writes()) return progress_.line("nothing was saved, because no --out was given");

    summary.steps = rates.size() * plan_.steps_per_epoch;
    summary.samples = rates.size() * plan_.epoch_samples;
    summary.samples_per_second = median(rates);
    summary.shards = worker_.shards();
    write_summary(*config_.out / "summary.json", worker_, summary);
    progress_.line(fmt::format("results are in {}", config_.out->string()));
  }

 private:
  [[nodiscard]] data::Narrator narrator() {
    return [this](std::string_view line) { progress_.line(line); };
  }
  [[nodiscard]] bool writes() const { return worker_.is_chief() && config_.out; }
  [[nodiscard]] const data::Target& target() const { return corpus_.encoding.target; }
  [[nodiscard]] Tally new_tally() const { return {target(), config_.threshold}; }

  [[nodiscard]] Metrics metrics_of(const Tally& training, const Tally& validation) const {
    Metrics metrics = training.metrics("");
    if (corpus_.validation)
      std::ranges::move(validation.metrics("val_"), std::back_inserter(metrics));
    return metrics;
  }

  /// Returns the samples a second of all workers.
  double run_epoch(std::uint64_t epoch) {
    const std::string title = fmt::format("epoch {}/{}", epoch + 1, plan_.epochs);
    Tally training = new_tally();
    Tally validation = new_tally();
    worker_.barrier();
    const Clock::time_point start = Clock::now();
    train_epoch(epoch, title, training);
    worker_.barrier();
    const double rate = static_cast<double>(plan_.epoch_samples) /
                        std::chrono::duration<double>(Clock::now() - start).count();
    training.combine(worker_);
    if (corpus_.validation) validate(validation);

    history_.push_back(metrics_of(training, validation));
    progress_.line(fmt::format("{}  {}  {:.0f} samples/s", title, describe(history_.back()), rate));
    if (writes()) write_history(*config_.out / "history.json", history_);
    return rate;
  }

  // In sync mode the workers split each batch. In async mode each takes the next whole batch when
  // it is ready, so that a slow one does less.
  void train_epoch(std::uint64_t epoch, const std::string& title, Tally& tally) {
    const Stretch samples{epoch * plan_.epoch_samples, (epoch + 1) * plan_.epoch_samples};
    const bool sync = worker_.mode() == Mode::sync;
    const Counter taken = worker_.counter(fmt::format("batches of epoch {}", epoch));
    for (std::uint64_t own = 0;; ++own) {
      const std::uint64_t index = sync ? own : static_cast<std::uint64_t>(taken.fetch_add());
      if (index >= plan_.steps_per_epoch) return;
      const Stretch batch = samples.batch(index, plan_.batch);
      train_step(sync ? batch.share_of(worker_) : batch, tally);
      progress_.bar(title, index + 1, plan_.steps_per_epoch, tally.loss());
    }
  }

  template <class RowAt>
  void gather(data::Dataset& dataset, Stretch positions, RowAt row_at) {
    rows_.resize(positions.size());
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i] = row_at(positions.begin + i);
    dataset.gather(rows_, batch_);
  }

  void train_step(Stretch samples, Tally& tally) {
    gather(*corpus_.train, samples,
           [this](std::uint64_t at) { return resampler_ ? resampler_->at(at) : order_.at(at); });
    Step step = worker_.step(batch_.size);
    outcomes_.clear();
    const Dropout dropout{config_.dropout, config_.seed, samples.begin};
    if (batch_.size > 0) model_.passes().train(batch_, objective_, dropout, step, outcomes_);
    if (step.commit().accepted) tally.add(outcomes_);
  }

  // Scores what `predict` would: the same rows in each epoch, with corrected probabilities.
  void validate(Tally& tally) {
    constexpr std::uint64_t kBatch = 512;
    const Objective objective{target().task, {}, static_cast<float>(facts_.logit_offset)};
    const data::SampleOrder order(corpus_.validation->rows(), config_.seed);
    const bool takes_all = plan_.validation_rows == corpus_.validation->rows();
    const Stretch share = Stretch{0, plan_.validation_rows}.share_of(worker_);
    model_.passes().pull();
    for (std::uint64_t index = 0; index * kBatch < share.size(); ++index) {
      gather(*corpus_.validation, share.batch(index, kBatch),
             [&](std::uint64_t at) { return takes_all ? at : order.at(at); });
      model_.passes().evaluate(batch_, objective, outcomes_);
      tally.add(outcomes_);
    }
    tally.combine(worker_);
  }

  Worker& worker_;
  const Config& config_;
  Progress progress_;
  data::Corpus corpus_;
  Plan plan_;
  ModelFacts facts_;
  Objective objective_;
  data::SampleOrder order_;
  std::optional<data::Resampler> resampler_;
  std::optional<EarlyStopping> stopping_;
  Model model_;
  std::vector<Metrics> history_;
  std::vector<std::uint64_t> rows_;
  data::Batch batch_;
  std::vector<Outcome> outcomes_;
};

}  // namespace

void train(Worker& worker, const Config& config) {
  if (worker.is_chief() && config.out) data::prepare_folder(*config.out, "results");
  const FlushDenormals flush;
  Trainer(worker, config).run();
}

}  // namespace shardwell::train
