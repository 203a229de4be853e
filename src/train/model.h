#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

#include "shardwell/worker.h"
#include "train/model_file.h"
#include "train/passes.h"
#include "train/plan.h"

namespace shardwell::train {

/// A network whose weights live on the ps ranks.
class Model {
 public:
  /// Collective: declares the variables. They start from `first`, unless that is null. In an
  /// elastic job only the worker that opens it gives that.
  Model(Worker& worker, const Architecture& architecture, const Plan& plan,
        device::Precision precision, const StoredModel* first);

  /// Outside of tables.
  [[nodiscard]] std::size_t parameters() const;

  /// On the worker's GPU, if it has one.
  [[nodiscard]] Passes& passes() const { return *passes_; }

  /// Writes the current weights. No other worker may commit meanwhile.
  void save(const std::filesystem::path& path, const ModelFacts& facts) const;

 private:
  Variables variables_;
  std::unique_ptr<Passes> passes_;
};

}  // namespace shardwell::train
