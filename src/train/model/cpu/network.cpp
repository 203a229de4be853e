#include "train/model/cpu/network.h"

namespace shardwell::train {
namespace {

using Eigen::Index;

Index index(std::size_t value) { return static_cast<Index>(value); }

/// Calls `visit(sample, entry, value)` for each of the batch's ids.
template <class Visit>
void for_each_id(const data::Batch& batch, std::size_t fields, Visit visit) {
  for (std::size_t sample = 0, entry = 0; sample < batch.size; ++sample) {
    const std::size_t end = batch.ends.empty() ? entry + fields : batch.ends[sample];
    for (; entry < end; ++entry)
      visit(index(sample), entry, batch.ends.empty() ? 1 : batch.values[entry]);
  }
}

/// Adds each sample's rows, times their values, to its row of `sums`.
void add_rows(const data::Batch& batch, std::size_t fields, const data::Floats& rows,
              Eigen::Ref<Matrix> sums) {
  const auto width = static_cast<std::size_t>(sums.cols());
  for_each_id(batch, fields, [&](Index sample, std::size_t entry, float value) {
    float* const sum = &sums(sample, 0);
    for (std::size_t i = 0; i < width; ++i) sum[i] += value * rows[entry * width + i];
  });
}

/// The backward pass of `add_rows`.
void spread_rows(const data::Batch& batch, std::size_t fields, const Matrix& gradients,
                 data::Floats& rows) {
  const auto width = static_cast<std::size_t>(gradients.cols());
  for_each_id(batch, fields, [&](Index sample, std::size_t entry, float value) {
    const float* const gradient = &gradients(sample, 0);
    for (std::size_t i = 0; i < width; ++i) rows[entry * width + i] = value * gradient[i];
  });
}

}  // namespace

std::span<float> Network::wide_rows(const data::Batch& batch) {
  wide_rows_.resize(batch.ids.size() * architecture_.outputs);
  return wide_rows_;
}

std::span<float> Network::embeddings(const data::Batch& batch) {
  embeddings_.resize(batch.ids.size() * architecture_.embedding_dim);
  return embeddings_;
}

ConstMatrixView Network::dense_inputs(const data::Batch& batch) const {
  return Eigen::Map<const Matrix>(batch.features.data(), index(batch.size),
                                  index(architecture_.inputs));
}

ConstMatrixView Network::deep_inputs(const data::Batch& batch) const {
  return architecture_.has_embeddings() ? ConstMatrixView(joined_) : dense_inputs(batch);
}

void Network::join_inputs(const data::Batch& batch) {
  const Index sparse = index(architecture_.fields * architecture_.embedding_dim);
  joined_.resize(index(batch.size), index(architecture_.inputs) + sparse);
  joined_.leftCols(index(architecture_.inputs)) = dense_inputs(batch);
  if (batch.ends.empty()) {
    joined_.rightCols(sparse) =
        Eigen::Map<const Matrix>(embeddings_.data(), joined_.rows(), sparse);
  } else {
    joined_.rightCols(sparse).setZero();
    add_rows(batch, 1, embeddings_, joined_.rightCols(sparse));
  }
}

void Network::forward_wide(const Layer<const float>& layer, const data::Batch& batch) {
  wide_outputs_.resize(index(batch.size), index(architecture_.outputs));
  multiply(dense_inputs(batch), as_matrix(layer.weight, architecture_.inputs), wide_outputs_);
  wide_outputs_.rowwise() += as_matrix(layer.bias, 1).row(0);
  add_rows(batch, architecture_.fields, wide_rows_, wide_outputs_);
}

Matrix& Network::forward(Layers layers, const data::Batch& batch, const Dropout& dropout) {
  outputs_ = &wide_outputs_;
  if (architecture_.is_wide()) forward_wide(layers.back(), batch);
  if (architecture_.is_deep()) {
    if (architecture_.has_embeddings()) join_inputs(batch);
    outputs_ = &mlp_.forward(deep(layers), deep_inputs(batch), dropout);
    if (architecture_.is_wide()) *outputs_ += wide_outputs_;
  }
  return *outputs_;
}

void Network::backward(Layers layers, const data::Batch& batch,
                       std::span<const Layer<float>> gradients, const Mlp::LayerDone& done) {
  if (architecture_.is_wide()) {
    multiply_transposed_left(dense_inputs(batch), *outputs_,
                             as_matrix(gradients.back().weight, architecture_.inputs));
    as_matrix(gradients.back().bias, 1) = outputs_->colwise().sum();
    spread_rows(batch, architecture_.fields, *outputs_, wide_rows_);
  }
  if (architecture_.is_deep()) mlp_.backward(deep(layers), deep_inputs(batch), gradients, done);
  if (!architecture_.has_embeddings()) return;
  if (batch.ends.empty()) {
    mlp_.input_gradient(deep(layers), as_matrix(std::span<float>(embeddings_), batch.size));
  } else {
    bag_gradients_.resize(index(batch.size), index(architecture_.embedding_dim));
    mlp_.input_gradient(deep(layers), bag_gradients_);
    spread_rows(batch, 1, bag_gradients_, embeddings_);
  }
}

}  // namespace shardwell::train
