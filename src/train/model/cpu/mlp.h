#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernels/samples.h"
#include "train/model/cpu/matrix.h"

// A multi-layer perceptron on the CPU.

namespace shardwell::train {

/// Which hidden units a training pass drops: a function of the seed, the layer and the sample.
struct Dropout {
  double rate = 0;
  std::uint64_t seed = 0;
  std::uint64_t first_sample = 0;  ///< The batch's place in the order of all training samples.

  [[nodiscard]] kernels::DropoutMask mask(std::size_t layer) const {
    return {rate, seed, layer, first_sample};
  }
  /// What the kept units are multiplied by.
  [[nodiscard]] float kept_scale() const { return mask(0).kept_scale(); }
};

/// A layer's parameters, or their gradients, in memory that belongs to someone else.
template <class Float>
struct Layer {
  std::span<Float> weight;  ///< [inputs, outputs], for which the forward product is fastest.
  std::span<Float> bias;
};

/// Fully connected layers with ReLU between them. It holds the activations of one batch.
class Mlp {
 public:
  using Layers = std::span<const Layer<const float>>;

  /// The outputs, a row per sample. Overwrite them with their gradient before `backward`.
  Matrix& forward(Layers layers, const ConstMatrixView& inputs, const Dropout& dropout = {});

  /// Is told the index of each layer as soon as its gradient is written.
  using LayerDone = std::function<void(std::size_t)>;

  /// Writes one gradient per layer, for the arguments of the last `forward`.
  void backward(Layers layers, const ConstMatrixView& inputs,
                std::span<const Layer<float>> gradients, const LayerDone& done = {});

  /// After `backward`: writes the gradient of the inputs' last `out.cols()` columns.
  void input_gradient(Layers layers, Eigen::Ref<Matrix> out) const;

 private:
  [[nodiscard]] const Matrix& delta(std::size_t layer) const {
    return layer + 1 == outputs_.size() ? outputs_[layer] : deltas_[layer];
  }

  std::vector<Matrix> outputs_;  // Of each layer.
  std::vector<Matrix> deltas_;   // The gradient of each hidden layer's outputs.
  float kept_scale_ = 1;         // What dropout multiplied the kept units by.
};

}  // namespace shardwell::train
