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

/// Trains with a fixed set of workers, which meet for each checkpoint and at the end of each epoch.
class Trainer {
 public:
  Trainer(Worker& worker, const Config& config)
      : worker_(worker),
        config_(config),
        progress_(worker.is_chief()),
        origin_(worker, config),
        corpus_(origin_.load_corpus(progress_.narrator())),
        state_(origin_.first_state(corpus_)),
        plan_(config, corpus_, worker, state_.batch, progress_.narrator()),
        learner_(worker, config, corpus_, plan_, origin_.model(), progress_),
        stopping_(learner_.stopping_after(state_.epochs)),
        taken_(worker.counter("batches")) {
    state_.batch = plan_.batch;
    if (const std::uint64_t begun = state_.epochs.size() + (state_.is_between_epochs() ? 0 : 1);
        begun > plan_.epochs) {
      throw Error(ErrorCategory::usage,
                  fmt::format("--epochs: the job in {} has reached epoch {}, which is more than {}",
                              config.out->string(), begun, plan_.epochs));
    }
  }

  void run() {
    if (writes()) learner_.clear_drafts();
    if (state_.is_between_epochs() && state_.epochs.size() == plan_.epochs)
      progress_.line("every epoch has been trained already; a larger --epochs trains on");
    // The earlier run may have ended between this checkpoint and its model.
    if (writes() && state_.model_epoch > 0 && state_.model_epoch == state_.epochs.size() &&
        state_.is_between_epochs())
      learner_.write_model();

    while (!is_finished()) {
      if (!run_epoch()) return;
      if (stopping_ ? stopping_->observe(state_.epochs.back().metrics) : is_finished()) {
        keep_model();
      } else if (is_finished()) {
        save(Saving::to_the_end);
      }
    }
    // The earlier run was to end otherwise.
    if (state_.model_epoch == 0 || (!stopping_ && state_.model_epoch < state_.epochs.size()))
      keep_model();
    learner_.time_spent().gather(worker_);
    if (writes()) learner_.write_results(state_);
    learner_.tell_end(state_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::uint64_t kLongValidation = 1'000'000;  // Rows.

  /// Why the workers have met.
  enum Pause : std::uint8_t { kEndOfEpoch, kCheckpoint, kStop };

  [[nodiscard]] bool writes() const { return worker_.is_chief() && config_.out; }
  [[nodiscard]] bool is_finished() const {
    return state_.is_between_epochs() &&
           (state_.epochs.size() == plan_.epochs || (stopping_ && stopping_->should_stop()));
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

  /// False if the job was interrupted.
  bool run_epoch() {
    Tally training = learner_.new_tally();
    for (;;) {
      // Between two pauses the chief's tally stands for all that went before.
      if (worker_.is_chief()) training.merge(state_.totals);
      const Pause pause = train_until_pause(training);
      training.combine(worker_);
      // A signal is heeded only at a step, and the scheduler may not wait for a long validation.
      if (pause == kEndOfEpoch && plan_.validation_rows < kLongValidation) break;
      state_.totals = training.totals();
      save(pause == kStop ? Saving::to_the_end : Saving::in_background);
      if (pause == kStop) return false;
      if (pause == kEndOfEpoch) break;
      training = learner_.new_tally();
    }

    Tally validation = learner_.new_tally();
    if (corpus_.validation) {
      learner_.validate(share_of({0, plan_.validation_rows}, worker_), validation);
      validation.combine(worker_);
    }
    const double rate = static_cast<double>(state_.position - state_.epoch_start) / state_.seconds;
    state_.epochs.push_back({learner_.metrics_of(training, validation), rate});
    state_.epoch_start = state_.position;
    state_.seconds = 0;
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
  Plan plan_;
  Learner learner_;
  std::optional<EarlyStopping> stopping_;
  Counter taken_;
};

}  // namespace

void train(Worker& worker, const Config& config) {
  const FlushDenormals flush;
  worker.is_elastic() ? train_elastically(worker, config) : Trainer(worker, config).run();
}

}  // namespace shardwell::train
