#include "train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "shardwell/cpu.h"
#include "train/elastic_trainer.h"
#include "train/learner.h"
#include "train/origin.h"

namespace shardwell::train {
namespace {

Work share_of(Work all, const Worker& worker) {
  const auto index = static_cast<std::uint64_t>(worker.index());
  const auto count = static_cast<std::uint64_t>(worker.count());
  return {all.begin + all.size() * index / count, all.begin + all.size() * (index + 1) / count};
}

/// Trains with a fixed set of workers, which synchronise for each checkpoint and after each epoch.
class Trainer {
 public:
  Trainer(Worker& worker, const Config& config)
      : worker_(worker),
        config_(config),
        progress_(worker.is_chief()),
        origin_(worker, config),
        corpus_(origin_.load_corpus(progress_.narrator())),
        state_(origin_.first_state(corpus_)),
        unscored_(state_.catch_up(worker.resumed().step)),
        plan_(config, corpus_, worker, state_.batch, progress_.narrator()),
        learner_(worker, config, corpus_, plan_, origin_.model(), progress_),
        taken_(worker.counter("batches")) {
    state_.batch = plan_.batch;
    learner_.check_progress(state_);
  }

  void run() {
    if (writes()) learner_.clear_drafts();
    if (is_finished())
      progress_.line(
          state_.epochs.size() == plan_.epochs
              ? "every epoch has been trained already; a larger --epochs trains on"
              : "the job has stopped early already; --epochs or a larger --patience trains on");
    recover_model();
    recover_totals();

    while (!is_finished()) {
      if (!run_epoch()) return;
      if (learner_.is_worth_keeping(state_)) {
        keep_model();
      } else if (is_finished()) {
        save(Saving::to_the_end);
      }
    }
    // The earlier run may have ranked its epochs by another metric.
    if (state_.model_epoch < state_.epochs.size() && learner_.is_worth_keeping(state_))
      keep_model();
    learner_.time_spent().gather(worker_);
    if (writes()) learner_.write_results(state_);
    learner_.tell_end(state_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::uint64_t kLongValidation = 1'000'000;  // Rows.

  /// Why the workers have stopped stepping.
  enum Pause : std::uint8_t { kEndOfEpoch, kCheckpoint, kStop };

  [[nodiscard]] bool writes() const { return worker_.is_chief() && config_.out; }
  [[nodiscard]] bool is_finished() const {
    return state_.is_between_epochs() && learner_.ends_after(state_.epochs);
  }

  void save(Saving saving) {
    if (config_.out)
      worker_.checkpoint(bytes_of(worker_.is_chief() ? to_text(state_) : ""), saving);
  }

  // A model is never ahead of the checkpoints, or a rerun could leave one that its history lacks.
  void keep_model() {
    state_.model_epoch = state_.epochs.size();
    save(Saving::to_the_end);
    if (writes()) learner_.write_model();
  }

  // The earlier run may have ended between a checkpoint and its model, or the user may have taken
  // the model away.
  void recover_model() {
    if (state_.model_epoch == 0) return;
    if (state_.model_epoch == state_.epochs.size() && state_.is_between_epochs()) {
      if (writes()) learner_.write_model();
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
    progress_.line(
        fmt::format("the last {} samples are scored again, for the training metrics of their epoch",
                    unscored_.size()));
    Tally tally = learner_.training_tally();
    learner_.rescore(share_of(unscored_, worker_), tally);
    tally.combine(worker_);
    tally.merge(state_.totals);
    state_.totals = tally.totals();
  }

  /// False if the job was interrupted.
  bool run_epoch() {
    Tally training = learner_.training_tally();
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
      training = learner_.training_tally();
    }

    Tally validation = learner_.validation_tally();
    if (corpus_.validation) {
      learner_.validate(share_of({0, plan_.validation_rows}, worker_), validation);
      validation.combine(worker_);
    }
    const auto timed =
        static_cast<double>(state_.position - state_.epoch_start - state_.untimed_samples);
    const double rate = timed > 0 ? timed / state_.seconds : 0;
    state_.epochs.push_back({learner_.metrics_of(training, validation), rate});
    state_.epoch_start = state_.position;
    state_.seconds = 0;
    state_.untimed_samples = 0;
    state_.totals.clear();
    learner_.tell(state_.epochs.size() - 1, state_.epochs.back());
    if (writes()) learner_.write_history(state_);
    return true;
  }

  // In sync mode the workers split each batch. In async mode each takes the next whole batch when
  // it is ready, so that a slow one does less. Once they have met, every batch taken is applied.
  Pause train_until_pause(Tally& tally) {
    const std::string title = learner_.title_of(state_.epochs.size());
    const Work rest{state_.position,
                    std::max(state_.position, state_.epoch_start + plan_.epoch_samples)};
    const auto after = [&](std::int64_t batches) {
      return std::min(rest.end, rest.begin + static_cast<std::uint64_t>(batches) * plan_.batch);
    };
    const bool sync = worker_.mode() == Mode::sync;
    const std::int64_t first_ticket = sync ? 0 : taken_.value();
    if (config_.out && (worker_.is_chief() || !sync)) {
      RunState state = state_;
      state.under_way = {worker_.recall().step, rest.end};
      unsent_state_ = to_text(state);
    }
    worker_.barrier();

    const auto index_after = [&](std::int64_t last) {
      return sync ? last + 1 : taken_.fetch_add() - first_ticket;
    };
    const auto own_samples = [&](std::int64_t index) {
      const Work batch{after(index), after(index + 1)};
      return sync ? share_of(batch, worker_) : batch;
    };

    const Clock::time_point start = Clock::now();
    std::int64_t done = 0;
    Pause pause = kEndOfEpoch;
    for (std::int64_t index = index_after(-1); after(index) < rest.end;) {
      std::optional<std::int64_t> next;
      if (learner_.gains_from_prefetch() && pause == kEndOfEpoch) next = index_after(index);
      pause = std::max(pause,
                       train_step(own_samples(index), next ? own_samples(*next) : Work{}, tally));
      done = index + 1;
      progress_.bar(title, after(done) - state_.epoch_start, rest.end - state_.epoch_start,
                    tally.loss());
      const bool holds_ticket = next && !sync;
      if (pause != kEndOfEpoch && !holds_ticket) break;
      index = next ? *next : index_after(index);
    }
    std::array<std::int64_t, 2> furthest{done, pause};
    worker_.all_reduce(furthest, Reduction::max);

    state_.steps += static_cast<std::uint64_t>(furthest[0]);
    state_.position = after(furthest[0]);
    state_.seconds += std::chrono::duration<double>(Clock::now() - start).count();
    return static_cast<Pause>(furthest[1]);
  }

  /// `next` is loaded while the step is under way, and may be empty.
  Pause train_step(Work samples, Work next, Tally& tally) {
    const Timing before = worker_.timing();
    Step step = worker_.step(samples.size());
    if (!unsent_state_.empty()) step.remember(bytes_of(std::exchange(unsent_state_, {})));
    learner_.train(samples, step);
    std::optional<StepHandle> commit;
    if (next.size() > 0) {
      commit = step.commit_async();
      learner_.prefetch(next);
    }
    const StepResult result = commit ? commit->wait() : step.commit();
    const std::span<const Outcome> outcomes = learner_.outcomes();
    if (result.accepted) tally.add(outcomes);
    learner_.time_spent().add(before, worker_.timing(), samples.size());
    return result.should_stop ? kStop : result.wants_checkpoint ? kCheckpoint : kEndOfEpoch;
  }

  Worker& worker_;
  const Config& config_;
  Progress progress_;
  Origin origin_;
  data::Corpus corpus_;
  RunState state_;
  Work unscored_;  // The samples whose metrics an emergency save lacks.
  Plan plan_;
  Learner learner_;
  Counter taken_;
  // Goes with the first step after a pause, so that the ps ranks can save a job that fails.
  std::string unsent_state_;
};

}  // namespace

void train(Worker& worker, const Config& config) {
  const FlushDenormals flush;
  worker.is_elastic() ? train_elastically(worker, config) : Trainer(worker, config).run();
}

}  // namespace shardwell::train
