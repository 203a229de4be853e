#include "train/gpu_network.h"

#include <utility>

#include "device/launch.h"

namespace shardwell::train {
namespace {

using device::transposed;
constexpr auto kReplace = device::Blas::Into::replace;
constexpr auto kAdd = device::Blas::Into::add;

template <class Float>
device::MatrixOf<Float> weight_on_gpu(const Layer<Float>& layer) {
  return {layer.weight.data(), layer.weight.size() / layer.bias.size(), layer.bias.size()};
}

}  // namespace

GpuNetwork::GpuNetwork(Architecture architecture, const device::Stream& stream)
    : architecture_(std::move(architecture)), stream_(stream), blas_(device::open_blas(stream)) {
  if (architecture_.is_deep()) widths_ = architecture_.hidden;
  deltas_.resize(widths_.size());
  widths_.push_back(architecture_.outputs);
  units_.resize(widths_.size());
}

void GpuNetwork::load(const data::Batch& batch) {
  batch_ = &batch;
  features_.assign(stream_, batch.features);
  ends_.assign(stream_, batch.ends);
  id_weights_.assign(stream_, batch.values);
  stream_.fill(ones_.resize(stream_, batch.size).data(), 1, batch.size);
  if (architecture_.has_wide_table()) wide_rows_.resize(stream_, wide_rows().size());
  if (architecture_.has_embeddings()) embeddings_.resize(stream_, embeddings().size());
  if (has_bags()) bag_sums_.resize(stream_, batch.size * architecture_.embedding_dim);
  for (std::size_t i = 0; i < units_.size(); ++i)
    units_[i].resize(stream_, batch.size * widths_[i]);
  for (std::size_t i = 0; i < deltas_.size(); ++i)
    deltas_[i].resize(stream_, batch.size * widths_[i]);
}

kernels::cuda::Bags GpuNetwork::bags(const GpuArray<float>& rows, Matrix sums) const {
  return {rows.data(),
          sums.data,
          has_bags() ? ends_.data() : nullptr,
          id_weights_.data(),
          architecture_.fields,
          sums.rows,
          sums.columns};
}

// With one id per field, a sample's embeddings already lie side by side.
GpuNetwork::Matrix GpuNetwork::sparse_inputs() const {
  return per_sample(has_bags() ? bag_sums_ : embeddings_,
                    architecture_.fields * architecture_.embedding_dim);
}

GpuNetwork::Matrix GpuNetwork::delta(std::size_t layer) const {
  return layer == deltas_.size() ? outputs() : per_sample(deltas_[layer], widths_[layer]);
}

void GpuNetwork::add_bias(Matrix units, std::span<const float> bias, bool is_hidden,
                          const kernels::DropoutMask& mask) {
  device::launch(
      stream_, units.size(),
      kernels::cuda::Activate{units.data, bias.data(), units.rows, units.columns, is_hidden, mask});
}

void GpuNetwork::sum_rows(Matrix rows, std::span<float> out) {
  blas_->multiply(transposed(per_sample(ones_, 1)), rows, {out.data(), 1, out.size()}, kReplace);
}

void GpuNetwork::forward(Layers layers, const Dropout& dropout) {
  if (architecture_.is_deep()) forward_deep(layers, dropout);
  if (!architecture_.is_wide()) return;
  blas_->multiply(dense_inputs(), weight_on_gpu(layers.back()), outputs(),
                  architecture_.is_deep() ? kAdd : kReplace);
  add_bias(outputs(), layers.back().bias, false);
  if (architecture_.has_wide_table()) {
    device::launch(stream_, outputs().size(), kernels::cuda::AddRows{bags(wide_rows_, outputs())});
  }
}

// The first layer takes the dense inputs and the embeddings in two products, which saves joining
// them.
void GpuNetwork::forward_deep(Layers layers, const Dropout& dropout) {
  const Matrix sparse = sparse_inputs();
  if (has_bags()) {
    stream_.fill(sparse.data, 0, sparse.size());
    device::launch(stream_, sparse.size(), kernels::cuda::AddRows{bags(embeddings_, sparse)});
  }
  kept_scale_ = dropout.kept_scale();
  for (std::size_t i = 0; i < units_.size(); ++i) {
    const auto weight = weight_on_gpu(layers[i]);
    const Matrix inputs = i == 0 ? dense_inputs() : units(i - 1);
    blas_->multiply(inputs, weight.top_rows(inputs.columns), units(i), kReplace);
    if (i == 0) blas_->multiply(sparse, weight.bottom_rows(sparse.columns), units(i), kAdd);
    const bool is_hidden = i < deltas_.size();
    add_bias(units(i), layers[i].bias, is_hidden,
             is_hidden ? dropout.mask(i) : kernels::DropoutMask());
  }
}

void GpuNetwork::score(const Objective& objective, std::vector<Outcome>& outcomes) {
  kernels::Scoring scoring =
      objective.prepare(outputs().data, outputs().columns, *batch_, outcomes);
  scoring.outcomes = outcomes_.assign(stream_, outcomes);
  device::launch(stream_, scoring.samples, scoring);
}

void GpuNetwork::backward(Layers layers, std::span<const Layer<float>> gradients) {
  if (architecture_.is_wide()) {
    blas_->multiply(transposed(dense_inputs()), outputs(), weight_on_gpu(gradients.back()),
                    kReplace);
    sum_rows(outputs(), gradients.back().bias);
  }
  if (architecture_.has_wide_table()) {
    device::launch(stream_, outputs().size(),
                   kernels::cuda::SpreadRows{bags(wide_rows_, outputs())});
  }
  if (architecture_.is_deep()) backward_deep(layers, gradients);
}

void GpuNetwork::backward_deep(Layers layers, std::span<const Layer<float>> gradients) {
  for (std::size_t i = units_.size(); i-- > 0;) {
    const Matrix inputs = i == 0 ? dense_inputs() : units(i - 1);
    blas_->multiply(transposed(inputs), delta(i),
                    weight_on_gpu(gradients[i]).top_rows(inputs.columns), kReplace);
    sum_rows(delta(i), gradients[i].bias);
    if (i == 0) break;
    blas_->multiply(delta(i), transposed(weight_on_gpu(layers[i])), delta(i - 1), kReplace);
    device::launch(stream_, inputs.size(),
                   kernels::cuda::Gate{delta(i - 1).data, inputs.data, inputs.size(), kept_scale_});
  }

  const Matrix sparse = sparse_inputs();
  blas_->multiply(transposed(sparse), delta(0),
                  weight_on_gpu(gradients[0]).bottom_rows(sparse.columns), kReplace);
  blas_->multiply(delta(0), transposed(weight_on_gpu(layers[0]).bottom_rows(sparse.columns)),
                  sparse, kReplace);
  if (has_bags())
    device::launch(stream_, sparse.size(), kernels::cuda::SpreadRows{bags(embeddings_, sparse)});
}

void GpuNetwork::finish(std::vector<Outcome>& outcomes) {
  stream_.copy(outcomes.data(), outcomes_.data(), outcomes.size() * sizeof(Outcome));
  stream_.synchronize();
}

}  // namespace shardwell::train
