// All work is in one work queue, so any worker can do any of it, and what a lost worker held goes
// to another. Item 0 initialises the job. Each epoch then has an item for each sample, one for each
// validation row, one to sum its metrics, and one to write its results.

#include "train/elastic_trainer.h"

#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <utility>

#include "train/report/shared_metric_sums.h"
#include "train/training_session.h"
#include "train/warm_start.h"

namespace shardwell::train {
namespace {

RunState recalled_state(Worker& worker) {
  const Resumed now = worker.recall();
  RunState state = run_state_in(now.bytes).value();
  state.steps = now.step;
  return state;
}

/// By this file a worker knows that its `--out` is the folder of the job's first worker.
constexpr const char* kFolderMarkFile = ".job";

class ElasticTrainer {
 public:
  ElasticTrainer(Worker& worker, const TrainConfig& config)
      : worker_(worker),
        config_(config),
        warm_start_(worker, config),
        training_data_(warm_start_.load_training_data(console_.logger())),
        queue_(worker.work_queue("train")),
        opening_(queue_.take(1)),
        state_(opening_ ? warm_start_.first_state(training_data_)
                        : warm_start_.current_state(training_data_)),
        plan_(checked_plan()),
        session_(worker, config, training_data_, plan_, opening_ ? warm_start_.model() : nullptr,
                 console_),
        trained_(worker, "tally"),
        validated_(worker, "val_tally"),
        outsiders_(worker.counter("workers with another folder")),
        sharers_(worker.count()) {}

  void run() {
    if (opening_) open_job();
    session_.check_progress(state_);
    if (!shares_folder()) static_cast<void>(outsiders_.fetch_add());
    if (session_.ends_after(state_.epochs))
      console_.line("the servers have trained this job already; another --job starts afresh");
    // The results of the last whole epoch may not have been written yet.
    for (std::size_t epoch = std::max<std::size_t>(state_.epochs.size(), 1) - 1;; ++epoch) {
      run_epoch(epoch);
      if (worker_.should_stop()) return;
      state_ = recalled_state(worker_);
      session_.tell(epoch, state_.epochs.at(epoch));
      if (session_.ends_after(std::span(state_.epochs).first(epoch + 1))) break;
    }
    // The worker that wrote the results may have had another folder, or none.
    if (config_.out && !summary_is_of(*config_.out / kSummaryFile, state_) &&
        !write_results(state_)) {
      throw Error(ErrorCategory::usage,
                  fmt::format("the job's best model, that of epoch {}, is only in the --out of the "
                              "worker that began it. Take it from there, or name another --job",
                              state_.model_epoch));
    }
    session_.tell_end(state_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static std::uint64_t work_of_epoch(const TrainingPlan& plan) {
    return plan.epoch_samples + plan.validation_rows + 2;
  }

  void open_job() {
    state_.batch = plan_.batch;
    state_.calibration = session_.calibration();
    state_.epoch_work = work_of_epoch(plan_);
    state_.folder_mark = data::random_token();
    if (config_.out) {
      data::OutputFile mark(*config_.out / kFolderMarkFile);
      mark.write(std::to_string(state_.folder_mark));
      mark.commit();
    }
    Step step = worker_.step(0);
    step.remember(bytes_of(to_text(state_)));
    commit(step, *opening_);
  }

  [[nodiscard]] bool shares_folder() const {
    std::uint64_t mark = 0;
    return config_.out && std::ifstream(*config_.out / kFolderMarkFile) >> mark &&
           mark == state_.folder_mark;
  }

  /// Writes the model and the reports. Returns false if this worker cannot get the best model.
  [[nodiscard]] bool write_results(const RunState& state) {
    std::error_code absent;
    if (state.model_epoch == state.epochs.size()) {
      session_.write_model();
    } else if (state.model_epoch == state.copied_epoch) {
      session_.write_model(Model::Weights::copied);
    } else if (!exists(*config_.out / kModelFile, absent) ||
               (state.folder_mark != 0 && !shares_folder())) {
      return false;
    }
    session_.write_results(state);
    return true;
  }

  TrainingPlan checked_plan() {
    TrainingPlan plan(config_, training_data_, worker_, state_.batch, console_.logger());
    if (state_.batch > 0 && state_.epoch_work != work_of_epoch(plan))
      warm_start_.refuse("its epochs, or their validation, have another length");
    return plan;
  }

  std::optional<Work> take(std::uint64_t end, std::uint64_t most = 1) {
    return worker_.should_stop() ? std::nullopt : queue_.take(end, most);
  }

  StepResult commit(Step& step, Work work) {
    step.complete(queue_, work);
    return step.commit();
  }

  void run_epoch(std::size_t epoch) {
    const std::uint64_t first_sample = 1 + epoch * state_.epoch_work;
    const std::uint64_t first_row = first_sample + plan_.epoch_samples;
    const std::uint64_t end_of_rows = first_row + plan_.validation_rows;
    const double rate = train_samples(epoch, first_sample);

    // Each piece costs a step, which schedules count.
    const std::uint64_t piece = std::max<std::uint64_t>(4096, plan_.validation_rows / 16);
    while (const auto work = take(end_of_rows, piece)) {
      MetricAccumulator accumulator = session_.validation_accumulator();
      session_.validate({work->begin - first_row, work->end - first_row}, accumulator);
      Step step = worker_.step(0);
      validated_.add(step, work->begin - first_row, accumulator.totals());
      commit(step, *work);
    }
    while (const auto work = take(end_of_rows + 1)) sum_up(*work, rate);
    while (const auto work = take(end_of_rows + 2)) publish(*work);
  }

  /// Returns the samples a second of all workers while this one took part, or 0.
  double train_samples(std::size_t epoch, std::uint64_t first) {
    const std::string title = session_.title_of(epoch);
    const std::uint64_t end = first + plan_.epoch_samples;
    MetricAccumulator own = session_.training_accumulator();
    std::optional<std::pair<Clock::time_point, std::uint64_t>> start;
    for (;;) {
      const auto sharers =
          static_cast<std::uint64_t>(worker_.mode() == Mode::sync ? std::max(1, sharers_) : 1);
      const auto work = take(end, (plan_.batch + sharers - 1) / sharers);
      if (!work) break;
      if (!start) start.emplace(Clock::now(), work->begin);
      const std::uint64_t offset = work->begin - first;
      const std::uint64_t position = epoch * plan_.epoch_samples + offset;

      const Timing before = worker_.timing();
      Step step = worker_.step(work->size());
      session_.train({position, position + work->size()}, step);
      trained_.add(step, offset, own.add_and_total(session_.outcomes()));
      sharers_ = commit(step, *work).workers;
      session_.time_spent().add(before, worker_.timing(), work->size());
      console_.bar(title, work->end - first, plan_.epoch_samples, own.loss());
    }
    return start ? static_cast<double>(end - start->second) /
                       std::chrono::duration<double>(Clock::now() - start->first).count()
                 : 0;
  }

  void sum_up(Work work, double rate) {
    RunState state = recalled_state(worker_);
    Step step = worker_.step(0);
    MetricAccumulator training = session_.training_accumulator();
    MetricAccumulator validation = session_.validation_accumulator();
    trained_.drain(step, training);
    validated_.drain(step, validation);
    state.position = state.epoch_start + plan_.epoch_samples;
    session_.end_epoch(state, training, validation, rate);
    step.remember(bytes_of(to_text(state)));
    commit(step, work);
  }

  // Workers that share no folder pass the best model on through the servers.
  void publish(Work work) {
    RunState state = recalled_state(worker_);
    const bool has_model = state.model_epoch == state.epochs.size();
    if (has_model && plan_.monitor && outsiders_.value() > 0) {
      session_.model().copy();
      state.copied_epoch = state.model_epoch;
    }
    if (has_model && worker_.has_checkpoints()) save(state);
    if (config_.out) {
      session_.clear_drafts();
      if (!session_.ends_after(state.epochs)) {
        if (has_model) session_.write_model();
        session_.write_history(state);
      } else if (!write_results(state)) {
        session_.write_history(state);
      }
    }
    Step step = worker_.step(0);
    step.remember(bytes_of(to_text(state)));
    commit(step, work);
  }

  void save(const RunState& state) {
    try {
      worker_.checkpoint(bytes_of(to_text(state)), Saving::to_the_end);
    } catch (const Error& error) {
      if (error.category() != ErrorCategory::storage) throw;
      console_.line(fmt::format("shardwell: WARNING: {}", error.what()));
    }
  }

  Worker& worker_;
  const TrainConfig& config_;
  Console console_{true};
  WarmStart warm_start_;
  data::TrainingData training_data_;
  WorkQueue queue_;
  std::optional<Work> opening_;
  RunState state_;
  TrainingPlan plan_;
  TrainingSession session_;
  SharedMetricSums trained_;
  SharedMetricSums validated_;
  Counter outsiders_;  // Workers whose `--out` is not the first worker's.
  int sharers_;        // The workers of the last step.
};

}  // namespace

void train_elastically(Worker& worker, const TrainConfig& config) {
  if (config.out) data::prepare_folder(*config.out, "results");
  ElasticTrainer(worker, config).run();
}

}  // namespace shardwell::train
