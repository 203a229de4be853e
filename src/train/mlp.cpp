#include "train/mlp.h"

#include "data/random.h"

namespace shardwell::train {
namespace {

constexpr unsigned kDrawBits = 16;
constexpr std::uint64_t kDraws = std::uint64_t{1} << kDrawBits;

void drop_units(Matrix& units, const Dropout& dropout, std::size_t layer, float kept_scale) {
  const auto threshold = static_cast<std::uint64_t>(dropout.rate * kDraws);
  for (Eigen::Index row = 0; row < units.rows(); ++row) {
    const std::uint64_t sample = dropout.first_sample + static_cast<std::uint64_t>(row);
    const std::uint64_t key = data::random_bits(dropout.seed, layer, sample);
    std::uint64_t bits = 0;
    for (Eigen::Index unit = 0; unit < units.cols(); ++unit, bits >>= kDrawBits) {
      if (unit % (64 / kDrawBits) == 0) bits = data::random_bits(key, unit);
      units(row, unit) *= static_cast<float>(bits % kDraws >= threshold) * kept_scale;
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

}  // namespace

Mlp::Mlp(std::span<const std::size_t> widths)
    : outputs_(widths.size() - 1), deltas_(widths.size() - 2) {
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const auto inputs = static_cast<Eigen::Index>(widths[i - 1]);
    const auto outputs = static_cast<Eigen::Index>(widths[i]);
    layers_.push_back({Matrix::Zero(inputs, outputs), Eigen::RowVectorXf::Zero(outputs)});
  }
}

Matrix& Mlp::forward(const ConstMatrixView& inputs, const Dropout& dropout) {
  kept_scale_ = static_cast<float>(1 / (1 - dropout.rate));
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    Matrix& out = outputs_[i];
    out.resize(inputs.rows(), layer.weight.cols());
    multiply(i == 0 ? inputs : ConstMatrixView(outputs_[i - 1]), layer.weight, out);
    if (i + 1 == layers_.size()) {
      out.rowwise() += layer.bias;
      break;
    }
    for (auto row : out.rowwise()) row = (row + layer.bias).cwiseMax(0.0F);
    if (dropout.rate > 0) drop_units(out, dropout, i, kept_scale_);
  }
  return outputs_.back();
}

void Mlp::backward(const ConstMatrixView& inputs, std::span<const Gradient> gradients) {
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const Matrix& weight = layers_[i].weight;
    const Matrix& delta = i + 1 == layers_.size() ? outputs_[i] : deltas_[i];
    multiply_transposed_left(i == 0 ? inputs : ConstMatrixView(outputs_[i - 1]), delta,
                             MatrixView(gradients[i].weight.data(), weight.rows(), weight.cols()));
    Eigen::Map<Eigen::RowVectorXf> bias(gradients[i].bias.data(), weight.cols());
    bias.setZero();
    for (const auto row : delta.rowwise()) bias += row;

    if (i == 0) break;
    deltas_[i - 1].resize(delta.rows(), weight.rows());
    multiply_transposed_right(delta, weight, deltas_[i - 1]);
    gate(deltas_[i - 1], outputs_[i - 1], kept_scale_);
  }
}

}  // namespace shardwell::train
