#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "data/features/feature_encoding.h"
#include "train/model/architecture.h"
#include "train/model/cpu/mlp.h"

namespace shardwell::train {

/// Everything of a trained model but its weights.
struct ModelMetadata {
  data::FeatureEncoding encoding;
  Architecture architecture;
  double logit_offset = 0;  ///< These two are for binary jobs.
  double threshold = 0.5;
};

/// A model that rows can be scored with. It never changes, so threads may share it.
class TrainedModel {
 public:
  TrainedModel() = default;
  TrainedModel(const TrainedModel&) = delete;
  TrainedModel& operator=(const TrainedModel&) = delete;
  virtual ~TrainedModel() = default;

  [[nodiscard]] virtual const ModelMetadata& facts() const = 0;
  [[nodiscard]] virtual Mlp::Layers layers() const = 0;
  /// Copies each id's row, or zeros, from `kWideTable` or `kEmbeddingTable`.
  virtual void lookup(std::string_view table, std::span<const std::uint64_t> ids,
                      std::span<float> rows) const = 0;
  /// The step of its checkpoint. A model file has none.
  [[nodiscard]] virtual std::optional<std::uint64_t> step() const { return std::nullopt; }
};

/// Opens a model file, the one in a run's folder, or a checkpoint. Throws an input error.
[[nodiscard]] std::unique_ptr<TrainedModel> open_model(const std::filesystem::path& path);

}  // namespace shardwell::train
