#pragma once

#include <span>

#include "data/dataset.h"
#include "train/model/architecture.h"
#include "train/model/cpu/mlp.h"

namespace shardwell::train {

/// The forward and backward passes of every built-in model. It holds no weights.
class Network {
 public:
  /// As `Architecture::layers` lists them.
  using Layers = Mlp::Layers;

  explicit Network(Architecture architecture) : architecture_(std::move(architecture)) {}

  /// Room for a table's row for each of the batch's ids. Fill it before `forward`; `backward`
  /// replaces the rows with their gradients.
  [[nodiscard]] std::span<float> wide_rows(const data::Batch& batch);
  [[nodiscard]] std::span<float> embeddings(const data::Batch& batch);

  /// The outputs, a row per sample. Overwrite them with their gradient before `backward`.
  Matrix& forward(Layers layers, const data::Batch& batch, const Dropout& dropout = {});
  void backward(Layers layers, const data::Batch& batch, std::span<const Layer<float>> gradients,
                const Mlp::LayerDone& done = {});

 private:
  [[nodiscard]] Layers deep(Layers layers) const {
    return layers.first(layers.size() - (architecture_.is_wide() ? 1 : 0));
  }
  [[nodiscard]] ConstMatrixView dense_inputs(const data::Batch& batch) const;
  [[nodiscard]] ConstMatrixView deep_inputs(const data::Batch& batch) const;
  void join_inputs(const data::Batch& batch);
  void forward_wide(const Layer<const float>& layer, const data::Batch& batch);

  Architecture architecture_;
  Mlp mlp_;
  data::Floats wide_rows_;
  data::Floats embeddings_;
  Matrix joined_;  // The dense inputs and the embeddings, side by side.
  Matrix bag_gradients_;
  Matrix wide_outputs_;
  Matrix* outputs_ = nullptr;
};

}  // namespace shardwell::train
