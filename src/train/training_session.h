#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/sampling/resampler.h"
#include "data/sampling/shuffle.h"
#include "train/early_stopping.h"
#include "train/model/model.h"
#include "train/report/console.h"
#include "train/report/report_writer.h"

namespace shardwell::train {

/// What both trainers share: it trains and scores ranges of samples, ranks epochs, and writes
/// results. The trainer decides which samples, and when.
class TrainingSession {
 public:
  /// Declares the model, and logs the job's layout. `first` is as for `Model`.
  TrainingSession(Worker& worker, const TrainConfig& config,
                  const data::TrainingData& training_data, const TrainingPlan& plan,
                  const StoredModel* first, Console& console);

  /// Pushes the gradients of these positions in the sample order. The result is as for
  /// `ComputeBackend::train`. Before the next pass, commit the step or call `outcomes`.
  std::span<const Outcome> train(Work samples, Step& step);
  /// Waits for the last `train`. The result lasts until the next call of this class.
  [[nodiscard]] std::span<const Outcome> outcomes();

  /// Whether `train` returns before its work is done, so that `prefetch` saves time.
  [[nodiscard]] bool gains_from_prefetch() const { return model_.passes().is_asynchronous(); }
  [[nodiscard]] bool can_run_ahead() const { return model_.passes().can_run_ahead(); }
  /// Loads what the next `train` is likely to ask for.
  void prefetch(Work samples);

  /// Scores these of the plan's validation rows as `predict` would.
  void validate(Work rows, MetricAccumulator& accumulator);
  /// Scores these positions of the training order, without dropout and without a step.
  void rescore(Work samples, MetricAccumulator& accumulator);

  [[nodiscard]] RunState::Calibration calibration() const {
    return {metadata_.logit_offset, metadata_.threshold};
  }

  // Training metrics use the resampled model's own probabilities, so their threshold is not moved.
  [[nodiscard]] MetricAccumulator training_accumulator() const {
    return {training_data_.encoding.target, config_.threshold.value_or(0.5)};
  }
  [[nodiscard]] MetricAccumulator validation_accumulator() const {
    return {training_data_.encoding.target, metadata_.threshold};
  }
  [[nodiscard]] Metrics metrics_of(const MetricAccumulator& training,
                                   const MetricAccumulator& validation) const;

  /// Adds the epoch that has just been trained and validated to the state. If its model is the
  /// best so far, it becomes the state's `model_epoch`.
  void end_epoch(RunState& state, const MetricAccumulator& training,
                 const MetricAccumulator& validation, double samples_per_second) const;

  /// Whether the job is over after these epochs.
  [[nodiscard]] bool ends_after(EarlyStopping::Epochs epochs) const;
  /// Whether the last epoch's model should take the place of the one that the job has kept.
  [[nodiscard]] bool is_worth_keeping(const RunState& state) const;
  /// Throws a usage error if the job has been trained further than the plan asks.
  void check_progress(const RunState& state) const;

  [[nodiscard]] std::string title_of(std::size_t epoch) const;
  void tell(std::size_t number, const RunState::Epoch& epoch);

  [[nodiscard]] StepTimeReport& time_spent() { return time_spent_; }

  [[nodiscard]] const Model& model() const { return model_; }

  // These write into `--out`.
  void clear_drafts() const { reports_.clear_drafts(); }
  void write_model(Model::Weights which = Model::Weights::current) const {
    model_.save(config_.out.value() / kModelFile, metadata_, which);
  }
  void write_history(const RunState& state) { reports_.write_history(state); }
  /// The history and the summary.
  void write_results(const RunState& state);
  void tell_end(const RunState& state);

 private:
  template <class RowAt>
  void load(data::Dataset& dataset, Work positions, const LossFunction& objective, RowAt row_at);
  template <class RowAt>
  void score(data::Dataset& dataset, Work positions, const LossFunction& objective, RowAt row_at,
             MetricAccumulator& accumulator);
  [[nodiscard]] std::uint64_t training_row(std::uint64_t position) const {
    return resampler_ ? resampler_->at(position) : order_.at(position);
  }
  [[nodiscard]] device::Precision precision() const {
    return worker_.gpu() ? config_.precision : device::Precision::float32;
  }
  [[nodiscard]] std::uint64_t validation_rows() const {
    return training_data_.validation ? training_data_.validation->rows() : 0;
  }

  Worker& worker_;
  const TrainConfig& config_;
  const data::TrainingData& training_data_;
  const TrainingPlan& plan_;
  Console& console_;
  ModelMetadata metadata_;
  LossFunction objective_;
  data::SampleOrder order_;
  std::optional<data::Resampler> resampler_;
  Model model_;
  std::optional<EarlyStopping> stopping_;
  ReportWriter reports_;
  StepTimeReport time_spent_;
  std::vector<std::uint64_t> rows_;
  std::optional<Work> prefetched_;
  bool has_outcomes_ = false;
};

}  // namespace shardwell::train
