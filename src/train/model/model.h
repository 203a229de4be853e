#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "shardwell/worker.h"
#include "train/model/compute_backend.h"
#include "train/model/model_file.h"
#include "train/plan.h"

namespace shardwell::train {

/// A network whose weights live on the ps ranks.
class Model {
 public:
  /// Collective: declares the variables. They start from `first`, unless that is null. In an
  /// elastic job only the worker that opens it gives that.
  Model(Worker& worker, const Architecture& architecture, const TrainingPlan& plan,
        device::Precision precision, const StoredModel* first);

  /// Outside of tables.
  [[nodiscard]] std::size_t parameters() const;

  /// On the worker's GPU, if it has one.
  [[nodiscard]] ComputeBackend& passes() const { return *backend_; }

  /// The weights that are being trained, or those of the last `copy`.
  enum class Weights : std::uint8_t { current, copied };

  // No other worker may commit during these two.
  /// Has the ps ranks keep the current weights in variables of their own.
  void copy() const;
  void save(const std::filesystem::path& path, const ModelMetadata& facts, Weights which) const;

 private:
  [[nodiscard]] ModelVariables declare_copy() const;

  Worker& worker_;
  ModelVariables variables_;
  Storage storage_ = Storage::float32;
  bool evicts_ = false;
  std::unique_ptr<ComputeBackend> backend_;
};

}  // namespace shardwell::train
