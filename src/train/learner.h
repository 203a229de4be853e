#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/resampler.h"
#include "data/shuffle.h"
#include "train/early_stopping.h"
#include "train/model.h"
#include "train/progress.h"
#include "train/report_writer.h"

namespace shardwell::train {

/// What both trainers share: it trains and scores ranges of samples, ranks epochs, and writes
/// results. The trainer decides which samples, and when.
class Learner {
 public:
  /// Declares the model, and logs the job's layout. `first` is as for `Model`.
  Learner(Worker& worker, const Config& config, const data::Corpus& corpus, const Plan& plan,
          const StoredModel* first, Progress& progress);

  /// Pushes the gradients of these positions in the sample order. Call `outcomes` before the next
  /// pass.
  void train(Work samples, Step& step);
  /// Waits for the last `train`. The result lasts until the next call of this class.
  [[nodiscard]] std::span<const Outcome> outcomes();

  /// Whether `train` returns before its work is done, so that `prefetch` saves time.
  [[nodiscard]] bool gains_from_prefetch() const { return model_.passes().is_asynchronous(); }
  /// Loads what the next `train` is likely to ask for.
  void prefetch(Work samples);

  /// Scores these of the plan's validation rows as `predict` would.
  void validate(Work rows, Tally& tally);
  /// Scores these positions of the training order, without dropout and without a step.
  void rescore(Work samples, Tally& tally);

  // Training metrics use the resampled model's own probabilities, so their threshold is not moved.
  [[nodiscard]] Tally training_tally() const {
    return {corpus_.encoding.target, config_.threshold.value_or(0.5)};
  }
  [[nodiscard]] Tally validation_tally() const {
    return {corpus_.encoding.target, facts_.threshold};
  }
  [[nodiscard]] Metrics metrics_of(const Tally& training, const Tally& validation) const;

  /// Whether the job is over after these epochs.
  [[nodiscard]] bool ends_after(EarlyStopping::Epochs epochs) const;
  /// Whether the last epoch's model should take the place of the one that the job has kept.
  [[nodiscard]] bool is_worth_keeping(const RunState& state) const;
  /// Throws a usage error if the job has been trained further than the plan asks.
  void check_progress(const RunState& state) const;

  [[nodiscard]] std::string title_of(std::size_t epoch) const;
  void tell(std::size_t number, const RunState::Epoch& epoch);

  [[nodiscard]] TimeSpent& time_spent() { return time_spent_; }

  [[nodiscard]] const Model& model() const { return model_; }

  // These write into `--out`.
  void clear_drafts() const { reports_.clear_drafts(); }
  void write_model(Model::Weights which = Model::Weights::current) const {
    model_.save(config_.out.value() / kModelFile, facts_, which);
  }
  void write_history(const RunState& state) { reports_.write_history(state); }
  /// The history and the summary.
  void write_results(const RunState& state);
  void tell_end(const RunState& state);

 private:
  template <class RowAt>
  void load(data::Dataset& dataset, Work positions, const Objective& objective, RowAt row_at);
  template <class RowAt>
  void score(data::Dataset& dataset, Work positions, const Objective& objective, RowAt row_at,
             Tally& tally);
  [[nodiscard]] std::uint64_t training_row(std::uint64_t position) const {
    return resampler_ ? resampler_->at(position) : order_.at(position);
  }
  [[nodiscard]] device::Precision precision() const {
    return worker_.gpu() ? config_.precision : device::Precision::float32;
  }
  [[nodiscard]] std::uint64_t validation_rows() const {
    return corpus_.validation ? corpus_.validation->rows() : 0;
  }

  Worker& worker_;
  const Config& config_;
  const data::Corpus& corpus_;
  const Plan& plan_;
  Progress& progress_;
  ModelFacts facts_;
  Objective objective_;
  data::SampleOrder order_;
  std::optional<data::Resampler> resampler_;
  Model model_;
  std::optional<EarlyStopping> stopping_;
  ReportWriter reports_;
  TimeSpent time_spent_;
  std::vector<std::uint64_t> rows_;
  std::optional<Work> prefetched_;
  bool has_outcomes_ = false;
};

}  // namespace shardwell::train
