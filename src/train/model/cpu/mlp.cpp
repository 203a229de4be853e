#include "train/model/cpu/mlp.h"

namespace shardwell::train {
namespace {

void drop_units(Matrix& units, const kernels::DropoutMask& mask) {
  const auto columns = static_cast<std::uint64_t>(units.cols());
  float* unit = units.data();
  for (std::uint64_t row = 0; row < static_cast<std::uint64_t>(units.rows()); ++row) {
    for (std::uint64_t column = 0, word = 0; column < columns; ++column) {
      if (column % kernels::DropoutMask::kUnitsPerWord == 0) word = mask.word(row, column);
      *unit++ *= mask.factor(word, column);
    }
  }
}

/// Passes the gradient only through units that were on. Eigen's `select` does not vectorize.
void gate(Matrix& delta, const Matrix& units, float scale) {
  float* const gradient = delta.data();
  const float* const unit = units.data();
  for (Eigen::Index i = 0, size = delta.size(); i < size; ++i) {
    gradient[i] *= unit[i] > 0 ? scale : 0.0F;
  }
}

template <class Float>
auto weight_of(const Layer<Float>& layer) {
  return as_matrix(layer.weight, layer.weight.size() / layer.bias.size());
}

}  // namespace

Matrix& Mlp::forward(Layers layers, const ConstMatrixView& inputs, const Dropout& dropout) {
  outputs_.resize(layers.size());
  kept_scale_ = dropout.kept_scale();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const auto bias = as_matrix(layers[i].bias, 1);
    Matrix& out = outputs_[i];
    out.resize(inputs.rows(), bias.cols());
    multiply(i == 0 ? inputs : ConstMatrixView(outputs_[i - 1]), weight_of(layers[i]), out);
    if (i + 1 == layers.size()) {
      out.rowwise() += bias.row(0);
      break;
    }
    for (auto row : out.rowwise()) row = (row + bias.row(0)).cwiseMax(0.0F);
    if (dropout.rate > 0) drop_units(out, dropout.mask(i));
  }
  return outputs_.back();
}

void Mlp::backward(Layers layers, const ConstMatrixView& inputs,
                   std::span<const Layer<float>> gradients, const LayerDone& done) {
  deltas_.resize(layers.size() - 1);
  for (std::size_t i = layers.size(); i-- > 0;) {
    multiply_transposed_left(i == 0 ? inputs : ConstMatrixView(outputs_[i - 1]), delta(i),
                             weight_of(gradients[i]));
    auto bias = as_matrix(gradients[i].bias, 1);
    bias.setZero();
    for (const auto row : delta(i).rowwise()) bias.row(0) += row;

    if (done) done(i);
    if (i == 0) break;
    deltas_[i - 1].resizeLike(outputs_[i - 1]);
    multiply_transposed_right(delta(i), weight_of(layers[i]), deltas_[i - 1]);
    gate(deltas_[i - 1], outputs_[i - 1], kept_scale_);
  }
}

// NOLINTNEXTLINE(*-unnecessary-value-param): a view that is written through.
void Mlp::input_gradient(Layers layers, Eigen::Ref<Matrix> out) const {
  multiply_transposed_right(delta(0), weight_of(layers[0]).bottomRows(out.cols()), out);
}

}  // namespace shardwell::train
