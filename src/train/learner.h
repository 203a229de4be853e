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
#include "train/report.h"

namespace shardwell::train {

/// Takes stretches of a job's data through its model. A trainer decides which, and when.
class Learner {
 public:
  /// Declares the model, and says what the job is. `first` is as for `Model`.
  Learner(Worker& worker, const Config& config, const data::Corpus& corpus, const Plan& plan,
          const StoredModel* first, Progress& progress);

  /// Pushes the gradients of these positions in the endless order of samples. Call `outcomes`
  /// before the next pass.
  void train(Work samples, Step& step);
  /// Waits for the last `train`. The result lasts until the next call of this class.
  [[nodiscard]] std::span<const Outcome> outcomes();

  /// Whether `train` returns before its work is done, so that `prefetch` saves time.
  [[nodiscard]] bool gains_from_prefetch() const { return model_.passes().is_asynchronous(); }
  /// Loads what the next `train` is likely to ask for.
  void prefetch(Work samples);

  /// Scores these of the plan's validation rows as `predict` would.
  void validate(Work rows, Tally& tally);

  [[nodiscard]] Tally new_tally() const { return {corpus_.encoding.target, config_.threshold}; }
  [[nodiscard]] Metrics metrics_of(const Tally& training, const Tally& validation) const;
  /// As it would be after these epochs; nothing without `--patience`.
  [[nodiscard]] std::optional<EarlyStopping> stopping_after(
      std::span<const RunState::Epoch> epochs) const;
  [[nodiscard]] std::string title_of(std::size_t epoch) const;
  void tell(std::size_t number, const RunState::Epoch& epoch);

  [[nodiscard]] TimeSpent& time_spent() { return time_spent_; }

  // These write into `--out`.
  void clear_drafts() const;
  void write_model() const { model_.save(config_.out.value() / kModelFile, facts_); }
  void write_history(const RunState& state) const {
    train::write_history(config_.out.value(), state);
  }
  /// The history and the summary.
  void write_results(const RunState& state) const;
  void tell_end(const RunState& state);

 private:
  template <class RowAt>
  void load(data::Dataset& dataset, Work positions, const Objective& objective, RowAt row_at);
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
  TimeSpent time_spent_;
  std::vector<std::uint64_t> rows_;
  std::optional<Work> prefetched_;
  bool has_outcomes_ = false;
};

}  // namespace shardwell::train
