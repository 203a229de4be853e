#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "device/blas.h"
#include "shardwell/worker.h"
#include "train/model/architecture.h"
#include "train/model/cpu/mlp.h"
#include "train/model/loss_function.h"

namespace shardwell::train {

/// A model's variables on the ps ranks.
struct ModelVariables {
  struct Dense {
    std::optional<Tensor> weight;  ///< Unset for a layer without inputs.
    Tensor bias;
  };

  std::vector<Dense> layers;
  std::optional<Table> wide_table;
  std::optional<Table> embeddings;
  bool are_predicted = false;  ///< Whether gradients are taken at predicted weights.
};

/// Runs a model's forward and backward passes, on the CPU or on a GPU. Each batch goes through
/// `load`, and `train` or `evaluate`. The next may be loaded before its outcomes are read.
class ComputeBackend {
 public:
  ComputeBackend() = default;
  ComputeBackend(const ComputeBackend&) = delete;
  ComputeBackend& operator=(const ComputeBackend&) = delete;
  virtual ~ComputeBackend() = default;

  /// Whether `train` and `evaluate` only queue their work, so that a `load` can overlap with it.
  [[nodiscard]] virtual bool is_asynchronous() const = 0;
  /// Whether the next `train` may be queued too, before the step's commit has returned.
  [[nodiscard]] virtual bool can_run_ahead() const = 0;

  /// Makes these rows, of which there are some, the next batch. `objective` lasts until its pass.
  virtual void load(data::Dataset& dataset, std::span<const std::uint64_t> rows,
                    const LossFunction& objective) = 0;

  /// Pushes the gradients of the loaded batch into the step. The result is that of `outcomes`, once
  /// the step's commit has returned.
  virtual std::span<const Outcome> train(const Dropout& dropout, Step& step) = 0;

  /// Fetches the current dense weights, which `evaluate` then uses.
  virtual void pull() = 0;
  /// Scores the loaded batch.
  virtual void evaluate() = 0;

  /// Waits for the last pass. The result lasts until the next pass or, if that can run ahead,
  /// until the `load` after it.
  [[nodiscard]] virtual std::span<const Outcome> outcomes() = 0;
};

// The variables and the worker outlive these.
[[nodiscard]] std::unique_ptr<ComputeBackend> cpu_backend(const Architecture& architecture,
                                                          const ModelVariables& variables,
                                                          Worker& worker);
[[nodiscard]] std::unique_ptr<ComputeBackend> gpu_backend(const Architecture& architecture,
                                                          const ModelVariables& variables,
                                                          const Worker& worker,
                                                          device::Precision precision);

}  // namespace shardwell::train
