#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "train/matrix.h"

namespace shardwell::train {

/// Which hidden units a training pass drops: a function of the seed, the layer and the sample.
struct Dropout {
  double rate = 0;
  std::uint64_t seed = 0;
  std::uint64_t first_sample = 0;  ///< The batch's place in the order of all training samples.
};

/// Fully connected layers with ReLU between them. It knows nothing of where its weights come from.
class Mlp {
 public:
  struct Layer {
    Matrix weight;  ///< [inputs, outputs]
    Eigen::RowVectorXf bias;
  };

  /// Where a layer's gradients go.
  struct Gradient {
    std::span<float> weight;
    std::span<float> bias;
  };

  /// `widths` runs from the inputs, over any hidden layers, to the outputs.
  explicit Mlp(std::span<const std::size_t> widths);

  [[nodiscard]] std::span<Layer> layers() { return layers_; }
  [[nodiscard]] std::span<const Layer> layers() const { return layers_; }

  /// The outputs, a row per sample. Overwrite them with their gradient before `backward`.
  Matrix& forward(const ConstMatrixView& inputs, const Dropout& dropout = {});

  /// Writes one gradient per layer, for the inputs of the last `forward`.
  void backward(const ConstMatrixView& inputs, std::span<const Gradient> gradients);

 private:
  std::vector<Layer> layers_;
  std::vector<Matrix> outputs_;  // Of each layer.
  std::vector<Matrix> deltas_;   // The gradient of each hidden layer's outputs.
  float kept_scale_ = 1;         // What dropout multiplied the kept units by.
};

}  // namespace shardwell::train
