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
#include "train/origin.h"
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

class Trainer {
 public:
  Trainer(Worker& worker, const Config& config)
      : worker_(worker),
        config_(config),
        progress_(worker.is_chief()),
        origin_(worker, config),
        corpus_(origin_.load_corpus(narrator())),
        state_(origin_.first_state(corpus_)),
        plan_(config, corpus_, worker, state_.batch, narrator()),
        facts_{corpus_.encoding,
               {config.model, corpus_.encoding, config.hidden, config.embedding_dim},
               0,
               config.threshold},
        objective_{target().task, plan_.class_weights},
        order_(corpus_.train->rows(), config.seed),
        model_(worker, facts_.architecture, plan_, origin_.model()),
        taken_(worker.counter("batches")) {
    state_.batch = plan_.batch;
    if (const std::uint64_t begun = state_.epochs.size() + (state_.is_between_epochs() ? 0 : 1);
        begun > plan_.epochs) {
      throw Error(ErrorCategory::usage,
                  fmt::format("--epochs: the job in {} has reached epoch {}, which is more than {}",
                              config.out->string(), begun, plan_.epochs));
    }
    if (config.resample) {
      resampler_.emplace(*corpus_.train, *config.resample, config.seed, config.data.cache);
      facts_.logit_offset = resampler_->logit_offset();
    }
    if (!config.patience) return;
    stopping_.emplace(metrics_of(new_tally(), new_tally()), config.monitor, *config.patience);
    for (const RunState::Epoch& epoch : state_.epochs) stopping_->observe(epoch.metrics);
  }

  void run() {
    Summary summary{.train_rows = corpus_.train->rows(),
                    .validation_rows = corpus_.validation ? corpus_.validation->rows() : 0};
    progress_.line(fmt::format("shardwell: {}", describe(worker_)));
    progress_.line(fmt::format("{} training and {} validation rows; {}", summary.train_rows,
                               summary.validation_rows,
                               describe(facts_.architecture, model_.parameters())));
    if (writes()) {
      for (const char* file : {kModelFile, kHistoryFile, kSummaryFile})
        data::remove_drafts_of(*config_.out / file);
    }
    // The earlier run may have ended between this checkpoint and its model.
    if (state_.model_epoch > 0 && state_.model_epoch == state_.epochs.size() &&
        state_.is_between_epochs())
      write_model();

    while (!is_finished()) {
      if (!run_epoch()) return;
      const bool is_kept =
          stopping_ ? stopping_->observe(state_.epochs.back().metrics) : is_finished();
      if (is_kept) state_.model_epoch = state_.epochs.size();
      // A model is never ahead of the checkpoints, or a rerun could leave one that its history
      // lacks.
      if (is_kept || is_finished()) save(Saving::to_the_end);
      if (is_kept) write_model();
    }
    if (state_.model_epoch == 0 || (!stopping_ && state_.model_epoch < state_.epochs.size())) {
      state_.model_epoch = state_.epochs.size();  // The earlier run was to end otherwise.
      save(Saving::to_the_end);
      write_model();
    }
    if (stopping_)
      progress_.line(fmt::format("{} was best in epoch {}, whose model is kept", config_.monitor,
                                 state_.model_epoch));
    if (!writes()) return progress_.line("nothing was saved, because no --out was given");

    summary.shards = worker_.shards();
    write_history(*config_.out / kHistoryFile, state_);
    write_summary(*config_.out / kSummaryFile, worker_, state_, summary);
    progress_.line(fmt::format("results are in {}", config_.out->string()));
  }

 private:
  /// Why the workers have met.
  enum Pause : std::uint8_t { kEndOfEpoch, kCheckpoint, kStop };

  [[nodiscard]] data::Narrator narrator() {
    return [this](std::string_view line) { progress_.line(line); };
  }
  [[nodiscard]] bool writes() const { return worker_.is_chief() && config_.out; }
  [[nodiscard]] const data::Target& target() const { return corpus_.encoding.target; }
  [[nodiscard]] Tally new_tally() const { return {target(), config_.threshold}; }
  [[nodiscard]] bool is_finished() const {
    return state_.is_between_epochs() &&
           (state_.epochs.size() == plan_.epochs || (stopping_ && stopping_->should_stop()));
  }

  [[nodiscard]] Metrics metrics_of(const Tally& training, const Tally& validation) const {
    Metrics metrics = training.metrics("");
    if (corpus_.validation)
      std::ranges::move(validation.metrics("val_"), std::back_inserter(metrics));
    return metrics;
  }

  void save(Saving saving) {
    if (config_.out)
      worker_.checkpoint(bytes_of(worker_.is_chief() ? to_text(state_) : ""), saving);
  }

  void write_model() {
    if (writes()) model_.save(*config_.out / kModelFile, facts_);
  }

  /// False if the job was interrupted.
  bool run_epoch() {
    const std::string title = fmt::format("epoch {}/{}", state_.epochs.size() + 1, plan_.epochs);
    Tally training = new_tally();
    for (;;) {
      // Between two pauses the chief's tally stands for all that went before.
      if (worker_.is_chief()) training.restore(state_.totals);
      const Pause pause = train_until_pause(title, training);
      training.combine(worker_);
      if (pause == kEndOfEpoch) break;
      state_.totals = std::exchange(training, new_tally()).totals();
      save(pause == kStop ? Saving::to_the_end : Saving::in_background);
      if (pause == kStop) return false;
    }

    Tally validation = new_tally();
    if (corpus_.validation) validate(validation);
    const double rate = static_cast<double>(state_.position - state_.epoch_start) / state_.seconds;
    state_.epochs.push_back({metrics_of(training, validation), rate});
    state_.epoch_start = state_.position;
    state_.seconds = 0;
    state_.totals.clear();
    progress_.line(fmt::format("{}  {}  {:.0f} samples/s", title,
                               describe(state_.epochs.back().metrics), rate));
    if (writes()) write_history(*config_.out / kHistoryFile, state_);
    return true;
  }

  // In sync mode the workers split each batch. In async mode each takes the next whole batch when
  // it is ready, so that a slow one does less. Once they have met, every batch taken is applied.
  Pause train_until_pause(const std::string& title, Tally& tally) {
    const Stretch rest{state_.position,
                       std::max(state_.position, state_.epoch_start + plan_.epoch_samples)};
    const auto batches = static_cast<std::int64_t>((rest.size() + plan_.batch - 1) / plan_.batch);
    const bool sync = worker_.mode() == Mode::sync;
    const std::int64_t first_ticket = sync ? 0 : taken_.fetch_add(0);
    worker_.barrier();

    const Clock::time_point start = Clock::now();
    std::int64_t done = 0;
    Pause pause = kEndOfEpoch;
    while (pause == kEndOfEpoch) {
      const std::int64_t index = sync ? done : taken_.fetch_add() - first_ticket;
      if (index >= batches) break;
      const Stretch batch = rest.batch(static_cast<std::uint64_t>(index), plan_.batch);
      const StepResult result = train_step(sync ? batch.share_of(worker_) : batch, tally);
      pause = result.should_stop ? kStop : result.wants_checkpoint ? kCheckpoint : kEndOfEpoch;
      done = index + 1;
      progress_.bar(title, batch.end - state_.epoch_start, rest.end - state_.epoch_start,
                    tally.loss());
    }
    std::array<std::int64_t, 2> furthest{done, pause};
    worker_.all_reduce(furthest, Reduction::max);

    const auto steps = static_cast<std::uint64_t>(furthest[0]);
    state_.steps += steps;
    state_.position = std::min(rest.end, rest.begin + steps * plan_.batch);
    state_.seconds += std::chrono::duration<double>(Clock::now() - start).count();
    return static_cast<Pause>(furthest[1]);
  }

  template <class RowAt>
  void gather(data::Dataset& dataset, Stretch positions, RowAt row_at) {
    rows_.resize(positions.size());
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i] = row_at(positions.begin + i);
    dataset.gather(rows_, batch_);
  }

  StepResult train_step(Stretch samples, Tally& tally) {
    gather(*corpus_.train, samples,
           [this](std::uint64_t at) { return resampler_ ? resampler_->at(at) : order_.at(at); });
    Step step = worker_.step(batch_.size);
    outcomes_.clear();
    const Dropout dropout{config_.dropout, config_.seed, samples.begin};
    if (batch_.size > 0) model_.passes().train(batch_, objective_, dropout, step, outcomes_);
    StepResult result = step.commit();
    if (result.accepted) tally.add(outcomes_);
    return result;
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
  Origin origin_;
  data::Corpus corpus_;
  RunState state_;
  Plan plan_;
  ModelFacts facts_;
  Objective objective_;
  data::SampleOrder order_;
  std::optional<data::Resampler> resampler_;
  std::optional<EarlyStopping> stopping_;
  Model model_;
  Counter taken_;
  std::vector<std::uint64_t> rows_;
  data::Batch batch_;
  std::vector<Outcome> outcomes_;
};

}  // namespace

void train(Worker& worker, const Config& config) {
  const FlushDenormals flush;
  Trainer(worker, config).run();
}

}  // namespace shardwell::train
