#include "train/model/cpu/network.h"

#include <algorithm>
#include <numeric>

namespace shardwell::train {
namespace {

using Eigen::Index;

Index index(std::size_t value) { return static_cast<Index>(value); }

/// Calls `visit(sums, entry, value)` for each of the batch's ids. `sums` is its sample's row of the
/// matrix or, if that has a part for each field, its field's part.
template <class Sums, class Visit>
void for_each_id(const data::Batch& batch, std::size_t fields, std::size_t width, Sums& sums,
                 Visit visit) {
  const std::size_t stride = sums.cols() == index(width) ? 0 : width;
  for (std::size_t sample = 0, entry = 0; sample < batch.size; ++sample) {
    for (std::size_t field = 0; field < fields; ++field) {
      auto* const part = &sums(index(sample), index(field * stride));
      if (batch.ends.empty()) {
        visit(part, entry++, 1.0F);
        continue;
      }
      for (; entry < batch.ends[sample * fields + field]; ++entry)
        visit(part, entry, batch.values[entry]);
    }
  }
}

/// As in logistic regression on categories, where the general loop costs more than its additions.
bool has_one_float_per_field(const data::Batch& batch, Index columns) {
  return batch.ends.empty() && columns == 1;
}

/// Adds the ids' rows, times their values, to their sums.
void add_rows(const data::Batch& batch, std::size_t fields, const data::Floats& rows,
              std::size_t width, Eigen::Ref<Matrix> sums) {
  if (has_one_float_per_field(batch, sums.cols())) {
    for (Index sample = 0; sample < sums.rows(); ++sample) {
      const auto own = std::span(rows).subspan(static_cast<std::size_t>(sample) * fields, fields);
      sums(sample, 0) = std::accumulate(own.begin(), own.end(), sums(sample, 0));
    }
    return;
  }
  for_each_id(batch, fields, width, sums, [&](float* sum, std::size_t entry, float value) {
    for (std::size_t i = 0; i < width; ++i) sum[i] += value * rows[entry * width + i];
  });
}

/// The backward pass of `add_rows`.
void spread_rows(const data::Batch& batch, std::size_t fields, const Matrix& gradients,
                 std::size_t width, data::Floats& rows) {
  if (has_one_float_per_field(batch, gradients.cols())) {
    for (std::size_t sample = 0; sample < batch.size; ++sample)
      std::fill_n(rows.data() + sample * fields, fields, gradients(index(sample), 0));
    return;
  }
  for_each_id(batch, fields, width, gradients,
              [&](const float* gradient, std::size_t entry, float value) {
                for (std::size_t i = 0; i < width; ++i)
                  rows[entry * width + i] = value * gradient[i];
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
    add_rows(batch, architecture_.fields, embeddings_, architecture_.embedding_dim,
             joined_.rightCols(sparse));
  }
}

void Network::forward_wide(const Layer<const float>& layer, const data::Batch& batch) {
  wide_outputs_.resize(index(batch.size), index(architecture_.outputs));
  multiply(dense_inputs(batch), as_matrix(layer.weight, architecture_.inputs), wide_outputs_);
  wide_outputs_.rowwise() += as_matrix(layer.bias, 1).row(0);
  add_rows(batch, architecture_.fields, wide_rows_, architecture_.outputs, wide_outputs_);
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
    spread_rows(batch, architecture_.fields, *outputs_, architecture_.outputs, wide_rows_);
  }
  if (architecture_.is_deep()) mlp_.backward(deep(layers), deep_inputs(batch), gradients, done);
  if (!architecture_.has_embeddings()) return;
  if (batch.ends.empty()) {
    mlp_.input_gradient(deep(layers), as_matrix(std::span<float>(embeddings_), batch.size));
  } else {
    bag_gradients_.resize(index(batch.size),
                          index(architecture_.fields * architecture_.embedding_dim));
    mlp_.input_gradient(deep(layers), bag_gradients_);
    spread_rows(batch, architecture_.fields, bag_gradients_, architecture_.embedding_dim,
                embeddings_);
  }
}

}  // namespace shardwell::train
