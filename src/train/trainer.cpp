#include "train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "shardwell/cpu.h"
#include "train/elastic_trainer.h"
#include "train/training_session.h"
#include "train/warm_start.h"

namespace shardwell::train {
namespace {

Work share_of(Work all, const Worker& worker) {
  const auto index = static_cast<std::uint64_t>(worker.index());
  const auto count = static_cast<std::uint64_t>(worker.count());
  return {all.begin + all.size() * index / count, all.begin + all.size() * (index + 1) / count};
}

/// Trains with a fixed set of workers, which synchronise for each checkpoint and after each epoch.
class StaticTrainer {
 public:
  StaticTrainer(Worker& worker, const TrainConfig& config)
      : worker_(worker),
        config_(config),
        console_(worker.is_chief()),
        warm_start_(worker, config),
        training_data_(warm_start_.load_training_data(console_.logger())),
        state_(warm_start_.first_state(training_data_)),
        unscored_(state_.catch_up(worker.resumed().step)),
        plan_(config, training_data_, worker, state_.batch, console_.logger()),
        session_(worker, config, training_data_, plan_, warm_start_.model(), console_),
        taken_(worker.counter("batches")) {
    state_.batch = plan_.batch;
    state_.calibration = session_.calibration();
    session_.check_progress(state_);
  }

  void run() {
    if (writes()) session_.clear_drafts();
    if (is_finished())
      console_.line(state_.epochs.size() == plan_.epochs
                        ? "every epoch has been trained already; a larger --epochs trains on, and "
                          "another --out starts afresh"
                        : "the job has stopped early already; --epochs or a larger --patience "
                          "trains on, and another --out starts afresh");
    recover_model();
    recover_totals();

    while (!is_finished()) {
      if (!run_epoch()) return;
      if (state_.model_epoch == state_.epochs.size()) {
        keep_model();
      } else if (is_finished()) {
        save(Saving::to_the_end);
      }
    }
    // The earlier run may have ranked its epochs by another metric.
    if (state_.model_epoch < state_.epochs.size() && session_.is_worth_keeping(state_))
      keep_model();
    session_.time_spent().gather(worker_);
    if (writes()) session_.write_results(state_);
    session_.tell_end(state_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::uint64_t kLongValidation = 1'000'000;  // Rows.

  /// Why the workers have stopped stepping.
  enum Pause : std::uint8_t { kEndOfEpoch, kCheckpoint, kStop };

  struct CommitUnderWay {
    StepHandle handle;
    std::span<const Outcome> outcomes;
  };

  [[nodiscard]] bool writes() const { return worker_.is_chief() && config_.out; }
  [[nodiscard]] bool is_finished() const {
    return state_.is_between_epochs() && session_.ends_after(state_.epochs);
  }

  void save(Saving saving) {
    if (config_.out)
      worker_.checkpoint(bytes_of(worker_.is_chief() ? to_text(state_) : ""), saving);
  }

  // A model is never ahead of the checkpoints, or a rerun could leave one that its history lacks.
  void keep_model() {
    state_.model_epoch = state_.epochs.size();
    save(Saving::to_the_end);
    if (writes()) session_.write_model();
  }

  // The earlier run may have ended between a checkpoint and its model, or the user may have taken
  // the model away.
  void recover_model() {
    if (state_.model_epoch == 0) return;
    if (state_.model_epoch == state_.epochs.size() && state_.is_between_epochs()) {
      if (writes()) session_.write_model();
      return;
    }
    std::error_code absent;
    std::array has_model{writes() && exists(*config_.out / kModelFile, absent)};
    worker_.broadcast(has_model);
    if (!has_model[0]) state_.model_epoch = 0;
  }

  // An emergency save lacks the workers' metric sums, so those samples are scored again.
  void recover_totals() {
    if (unscored_.size() == 0) return;
    console_.line(
        fmt::format("the last {} samples are scored again, for the training metrics of their epoch",
                    unscored_.size()));
    MetricAccumulator accumulator = session_.training_accumulator();
    session_.rescore(share_of(unscored_, worker_), accumulator);
    accumulator.combine(worker_);
    accumulator.merge(state_.totals);
    state_.totals = accumulator.totals();
  }

  /// False if the job was interrupted.
  bool run_epoch() {
    MetricAccumulator training = session_.training_accumulator();
    for (;;) {
      // The chief's accumulator carries the sums from before the last pause.
      if (worker_.is_chief()) training.merge(state_.totals);
      const Pause pause = train_until_pause(training);
      training.combine(worker_);
      // A signal is heeded only at a step, and the scheduler may not wait for a long validation.
      if (pause == kEndOfEpoch && plan_.validation_rows < kLongValidation) break;
      state_.totals = training.totals();
      save(pause == kStop ? Saving::to_the_end : Saving::in_background);
      if (pause == kStop) return false;
      if (pause == kEndOfEpoch) break;
      training = session_.training_accumulator();
    }

    MetricAccumulator validation = session_.validation_accumulator();
    if (training_data_.validation) {
      session_.validate(share_of({0, plan_.validation_rows}, worker_), validation);
      validation.combine(worker_);
    }
    const auto timed =
        static_cast<double>(state_.position - state_.epoch_start - state_.untimed_samples);
    session_.end_epoch(state_, training, validation, timed > 0 ? timed / state_.seconds : 0);
    session_.tell(state_.epochs.size() - 1, state_.epochs.back());
    if (writes()) session_.write_history(state_);
    return true;
  }

  // In sync mode the workers split each batch. In async mode each takes the next whole batch when
  // it is ready, so that a slow one does less. Once they have met, every batch taken is applied.
  Pause train_until_pause(MetricAccumulator& accumulator) {
    const std::string title = session_.title_of(state_.epochs.size());
    const Work rest{state_.position,
                    std::max(state_.position, state_.epoch_start + plan_.epoch_samples)};
    const auto after = [&](std::int64_t batches) {
      return std::min(rest.end, rest.begin + static_cast<std::uint64_t>(batches) * plan_.batch);
    };
    const bool sync = worker_.mode() == Mode::sync;
    const std::int64_t first_request_id = sync ? 0 : taken_.value();
    if (config_.out && (worker_.is_chief() || !sync)) {
      RunState state = state_;
      state.under_way = {worker_.recall().step, rest.end};
      unsent_state_ = to_text(state);
    }
    worker_.barrier();

    const auto index_after = [&](std::int64_t last) {
      return sync ? last + 1 : taken_.fetch_add() - first_request_id;
    };
    const auto own_samples = [&](std::int64_t index) {
      const Work batch{after(index), after(index + 1)};
      return sync ? share_of(batch, worker_) : batch;
    };

    const Clock::time_point start = Clock::now();
    std::int64_t done = 0;
    pause_ = kEndOfEpoch;
    for (std::int64_t index = index_after(-1); after(index) < rest.end;) {
      std::optional<std::int64_t> next;
      if (session_.gains_from_prefetch() && pause_ == kEndOfEpoch) next = index_after(index);
      if (!train_step(own_samples(index), next ? own_samples(*next) : Work{}, accumulator)) break;
      done = index + 1;
      console_.bar(title, after(done) - state_.epoch_start, rest.end - state_.epoch_start,
                   accumulator.loss());
      const bool holds_request_id = next && !sync;
      if (pause_ != kEndOfEpoch && !holds_request_id) break;
      index = next ? *next : index_after(index);
    }
    await_commit(accumulator);
    std::array<std::int64_t, 2> furthest{done, pause_};
    worker_.all_reduce(furthest, Reduction::max);

    state_.steps += static_cast<std::uint64_t>(furthest[0]);
    state_.position = after(furthest[0]);
    state_.seconds += std::chrono::duration<double>(Clock::now() - start).count();
    return static_cast<Pause>(furthest[1]);
  }

  /// `next` is loaded while the step is under way, and may be empty. Returns false if the step is
  /// dropped, because it had run ahead of one that asked for a pause.
  bool train_step(Work samples, Work next, MetricAccumulator& accumulator) {
    const Timing before = worker_.timing();
    Step step = worker_.step(samples.size());
    if (!unsent_state_.empty()) step.remember(bytes_of(std::exchange(unsent_state_, {})));
    const std::span<const Outcome> outcomes = session_.train(samples, step);
    if (await_commit(accumulator) && pause_ != kEndOfEpoch) {
      static_cast<void>(session_.outcomes());  // Waits for the GPU, which still reads the batch.
      return false;
    }
    if (session_.gains_from_prefetch()) {
      commit_ = {step.commit_async(), outcomes};
      if (next.size() > 0) session_.prefetch(next);
      if (!session_.can_run_ahead()) await_commit(accumulator);
    } else {
      heed(step.commit(), outcomes, accumulator);
    }
    session_.time_spent().add(before, worker_.timing(), samples.size());
    return true;
  }

  /// Returns false if none was under way.
  bool await_commit(MetricAccumulator& accumulator) {
    std::optional<CommitUnderWay> commit = std::exchange(commit_, std::nullopt);
    if (commit) heed(commit->handle.wait(), commit->outcomes, accumulator);
    return commit.has_value();
  }

  void heed(const StepResult& result, std::span<const Outcome> outcomes,
            MetricAccumulator& accumulator) {
    if (result.accepted) accumulator.add(outcomes);
    if (result.wants_checkpoint) pause_ = std::max(pause_, kCheckpoint);
    if (result.should_stop) pause_ = kStop;
  }

  Worker& worker_;
  const TrainConfig& config_;
  Console console_;
  WarmStart warm_start_;
  data::TrainingData training_data_;
  RunState state_;
  Work unscored_;  // The samples whose metrics an emergency save lacks.
  TrainingPlan plan_;
  TrainingSession session_;
  Counter taken_;
  std::optional<CommitUnderWay> commit_;
  Pause pause_ = kEndOfEpoch;  // The strongest that a step has asked for since the last pause.
  // Goes with the first step after a pause, so that the ps ranks can save a job that fails.
  std::string unsent_state_;
};

}  // namespace

void train(Worker& worker, const TrainConfig& config) {
  const FlushDenormals flush;
  worker.is_elastic() ? train_elastically(worker, config) : StaticTrainer(worker, config).run();
}

}  // namespace shardwell::train
