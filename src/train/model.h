#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include "data/dataset.h"
#include "shardwell/worker.h"
#include "train/model_file.h"
#include "train/network.h"
#include "train/objective.h"
#include "train/plan.h"
#include "train/staleness.h"

namespace shardwell::train {

/// A network whose weights live on the ps ranks.
class Model {
 public:
  /// Declares the variables.
  Model(Worker& worker, const Architecture& architecture, const Plan& plan);

  /// Outside of tables.
  [[nodiscard]] std::size_t parameters() const;

  /// Pushes the batch's gradients into the step.
  void train(const data::Batch& batch, const Objective& objective, const Dropout& dropout,
             Step& step, std::vector<Outcome>& outcomes);

  /// Fetches the current dense weights, which `evaluate` then uses.
  void pull();
  void evaluate(const data::Batch& batch, const Objective& objective,
                std::vector<Outcome>& outcomes);

  /// Writes the current weights. No other worker may commit meanwhile.
  void save(const std::filesystem::path& path, const ModelFacts& facts);

 private:
  struct Variables {
    std::optional<Tensor> weight;  // Unset for a layer without inputs.
    Tensor bias;
  };

  Network network_;
  std::vector<Variables> variables_;  // By layer.
  std::optional<Table> wide_table_;
  std::optional<Table> embeddings_;
  std::vector<Forecast> forecasts_;  // By layer, of its weights; or none.
  std::vector<Layer<const float>> layers_;
  std::vector<Layer<float>> gradients_;
};

}  // namespace shardwell::train
