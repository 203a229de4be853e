#pragma once

#include <deque>
#include <vector>

#include "shardwell/reader.h"
#include "train/model/trained_model.h"

namespace shardwell::train {

/// The weights in a checkpoint of `train`. The dense layers are in memory, and rows stay on disk.
class CheckpointModel final : public TrainedModel {
 public:
  /// Verifies all that it will read. Throws an input error for damage or another program's job.
  explicit CheckpointModel(CheckpointReader checkpoint);

  [[nodiscard]] const ModelMetadata& facts() const override { return metadata_; }
  [[nodiscard]] Mlp::Layers layers() const override { return layers_; }
  void lookup(std::string_view table, std::span<const std::uint64_t> ids,
              std::span<float> rows) const override {
    checkpoint_.lookup(table, ids, rows);
  }
  [[nodiscard]] std::optional<std::uint64_t> step() const override { return checkpoint_.step(); }

 private:
  [[nodiscard]] std::span<const float> load(const std::string& tensor, std::size_t size);

  CheckpointReader checkpoint_;
  ModelMetadata metadata_;
  std::deque<data::Floats> tensors_;
  std::vector<Layer<const float>> layers_;
};

}  // namespace shardwell::train
