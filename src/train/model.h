#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "shardwell/worker.h"
#include "train/loss.h"
#include "train/mlp.h"
#include "train/staleness.h"

namespace shardwell::train {

/// A network whose weights live on the ps ranks.
class Model {
 public:
  /// Declares the variables. All but `init` of `options` applies to each.
  Model(Worker& worker, std::span<const std::size_t> widths, const TensorOptions& options);

  [[nodiscard]] std::size_t parameters() const;

  /// Fetches the current weights, which the calls below then use.
  void pull();

  /// Moves the pulled weights to where they are expected to be at the next commit.
  void forecast();

  /// Pushes the batch's gradients into the step.
  Tally train(const data::Batch& batch, const Dropout& dropout, Step& step);
  void evaluate(const data::Batch& batch, Tally& tally);

  /// `input_divisor` is what the values in the data's files were divided by.
  void save(const std::filesystem::path& path, float input_divisor) const;

 private:
  struct Variables {
    Tensor weight;
    Tensor bias;
  };

  [[nodiscard]] ConstMatrixView inputs_of(const data::Batch& batch) const;

  Mlp network_;
  std::vector<Variables> variables_;  // By layer.
  std::vector<Forecast> forecasts_;   // By layer, of its weights.
  std::vector<Layer<const float>> layers_;
  std::vector<Layer<float>> gradients_;
};

}  // namespace shardwell::train
