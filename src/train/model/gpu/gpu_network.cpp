#include "train/model/gpu/gpu_network.h"

#include <array>
#include <bit>
#include <utility>

namespace shardwell::train {
namespace {

constexpr auto kReplace = device::Blas::Into::replace;
constexpr auto kAdd = device::Blas::Into::add;

device::GpuMatrix weight_gradient(const Layer<float>& layer) {
  return {layer.weight.data(), layer.weight.size() / layer.bias.size(), layer.bias.size()};
}

}  // namespace

GpuNetwork::GpuNetwork(Architecture architecture, device::Precision precision,
                       const device::Stream& stream)
    : architecture_(std::move(architecture)),
      format_(format_of_factors(precision)),
      stream_(stream),
      blas_(device::open_blas(stream, precision)),
      rounder_(stream),
      layers_(architecture_.layers().size()),
      units_(architecture_.is_deep() ? architecture_.hidden.size() : 0) {}

GpuNetwork::Factor GpuNetwork::as_factor(const float* data, std::size_t rows, std::size_t columns,
                                         FactorArray& room) {
  if (format_ == kernels::Format::float32) return {data, rows, columns};
  room.resize(stream_, rows * columns * bytes_of(format_));
  rounder_.add({reinterpret_cast<std::uint16_t*>(room.data())}, std::array{device::Source{data}},
               rows * columns);
  return {room.data(), rows, columns, format_};
}

void GpuNetwork::set_weights(Mlp::Layers layers) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const auto& [weight, bias] = layers[i];
    layers_[i].bias = bias.data();
    layers_[i].weight = as_factor(weight.data(), weight.size() / bias.size(), bias.size(),
                                  layers_[i].rounded_weight);
  }
  rounder_.flush();
}

Buffer<BFloat16> GpuNetwork::rounded_weights(std::size_t layer) const {
  const auto& [weight, bias, rounded] = layers_[layer];
  return {reinterpret_cast<BFloat16*>(rounded.data()),
          format_ == kernels::Format::bfloat16 ? weight.rows * weight.columns : 0, stream_.get()};
}

void GpuNetwork::begin(const GpuBatch& batch) {
  batch_ = &batch;
  stream_.wait(batch.uploaded());
  if (architecture_.has_wide_table()) wide_rows_.resize(stream_, wide_rows().size());
  if (architecture_.has_embeddings()) embeddings_.resize(stream_, embeddings().size());
  if (batch.has_bags())
    bag_sums_.resize(stream_, batch.size() * architecture_.fields * architecture_.embedding_dim);
  if (batch.size() <= largest_batch_) return;

  largest_batch_ = batch.size();
  outputs_.resize(stream_, outputs().size());
  std::size_t widest = 0;
  for (std::size_t i = 0; i < units_.size(); ++i) {
    units_[i].resize(stream_, batch.size() * architecture_.hidden[i] * bytes_of(format_));
    widest = std::max(widest, architecture_.hidden[i]);
  }
  sums_.resize(stream_, batch.size() * widest);
  delta_.resize(stream_, batch.size() * widest * bytes_of(format_));

  constexpr auto kTwoBFloat16Ones = std::bit_cast<float>(0x3F803F80U);
  ones_.resize(stream_, batch.size() * sizeof(float));
  stream_.fill(reinterpret_cast<float*>(ones_.data()),
               format_ == kernels::Format::float32 ? 1 : kTwoBFloat16Ones, batch.size());
}

kernels::cuda::Bags GpuNetwork::bags(const GpuArray<float>& rows, Matrix sums) const {
  return {rows.data(),          sums.data, batch_->ends(), batch_->id_weights(),
          architecture_.fields, sums.rows, sums.columns};
}

// Each field of a sample has a sum of its own.
kernels::cuda::Bags GpuNetwork::embedding_bags() const {
  return {embeddings_.data(),
          bag_sums_.data(),
          batch_->ends(),
          batch_->id_weights(),
          1,
          batch_->size() * architecture_.fields,
          architecture_.embedding_dim};
}

// With one id per field, a sample's embeddings already lie side by side.
GpuNetwork::Matrix GpuNetwork::sparse_inputs() const {
  return per_sample(batch_->has_bags() ? bag_sums_ : embeddings_,
                    architecture_.fields * architecture_.embedding_dim);
}

void GpuNetwork::add_output_bias(const float* bias) {
  const auto [data, rows, columns] = outputs();
  device::launch(stream_, rows * columns,
                 kernels::cuda::Activate{data, bias, {data}, rows, columns, false, {}});
}

void GpuNetwork::sum_rows(Factor rows, std::span<float> out) {
  blas_->multiply(per_sample(ones_, 1).transposed(), rows, {out.data(), 1, out.size()}, kReplace);
}

void GpuNetwork::forward(const Dropout& dropout) {
  dense_ = as_factor(batch_->features(), batch_->size(), architecture_.inputs, rounded_dense_);
  rounder_.flush();
  if (architecture_.is_deep()) forward_deep(dropout);
  if (architecture_.is_wide()) {
    blas_->multiply(dense_, layers_.back().weight, outputs(),
                    architecture_.is_deep() ? kAdd : kReplace);
    add_output_bias(layers_.back().bias);
  }
  if (architecture_.has_wide_table())
    device::launch(stream_, outputs().size(), kernels::cuda::AddRows{bags(wide_rows_, outputs())});

  kernels::Scoring scoring = batch_->scoring();
  scoring.outputs = outputs().data;
  scoring.width = outputs().columns;
  device::launch(stream_, scoring.samples, scoring);
}

// The first layer takes the dense inputs and the embeddings in two products, which saves joining
// them.
void GpuNetwork::forward_deep(const Dropout& dropout) {
  const Matrix sparse = sparse_inputs();
  if (batch_->has_bags()) {
    stream_.fill(sparse.data, 0, sparse.size());
    device::launch(stream_, sparse.size(), kernels::cuda::AddRows{embedding_bags()});
  }
  sparse_ = as_factor(sparse.data, sparse.rows, sparse.columns, rounded_sparse_);
  rounder_.flush();

  kept_scale_ = dropout.kept_scale();
  for (std::size_t i = 0; i <= units_.size(); ++i) {
    const bool is_hidden = i < units_.size();
    const Factor inputs = inputs_of(i);
    const Factor weight = layers_[i].weight;
    const Matrix sums = is_hidden ? per_sample(sums_, weight.columns) : outputs();
    blas_->multiply(inputs, weight.top_rows(inputs.columns), sums, kReplace);
    if (i == 0) blas_->multiply(sparse_, weight.bottom_rows(sparse_.columns), sums, kAdd);
    if (!is_hidden) break;
    device::launch(stream_, sums.size(),
                   kernels::cuda::Activate{sums.data,
                                           layers_[i].bias,
                                           {units_[i].data(), format_},
                                           sums.rows,
                                           sums.columns,
                                           true,
                                           dropout.mask(i)});
  }
  add_output_bias(layers_[units_.size()].bias);
}

void GpuNetwork::backward(std::span<const Layer<float>> gradients, const LayerDone& done) {
  const Factor delta =
      as_factor(outputs().data, outputs().rows, outputs().columns, rounded_outputs_);
  rounder_.flush();
  if (architecture_.is_wide()) {
    blas_->multiply(dense_.transposed(), delta, weight_gradient(gradients.back()), kReplace);
    sum_rows(delta, gradients.back().bias);
  }
  if (architecture_.has_wide_table()) {
    device::launch(stream_, outputs().size(),
                   kernels::cuda::SpreadRows{bags(wide_rows_, outputs())});
  }
  if (architecture_.is_deep()) backward_deep(delta, gradients, done);
}

void GpuNetwork::backward_deep(Factor delta, std::span<const Layer<float>> gradients,
                               const LayerDone& done) {
  for (std::size_t i = units_.size();; --i) {
    const Factor inputs = inputs_of(i);
    blas_->multiply(inputs.transposed(), delta,
                    weight_gradient(gradients[i]).top_rows(inputs.columns), kReplace);
    sum_rows(delta, gradients[i].bias);
    if (i == 0) break;
    done(i);
    const Matrix sums = per_sample(sums_, inputs.columns);
    blas_->multiply(delta, layers_[i].weight.transposed(), sums, kReplace);
    device::launch(stream_, sums.size(),
                   kernels::cuda::Gate{sums.data,
                                       {inputs.data, 1, format_},
                                       {delta_.data(), format_},
                                       sums.size(),
                                       kept_scale_});
    delta = per_sample(delta_, inputs.columns);
  }

  const Matrix sparse = sparse_inputs();
  blas_->multiply(sparse_.transposed(), delta,
                  weight_gradient(gradients[0]).bottom_rows(sparse.columns), kReplace);
  blas_->multiply(delta, layers_[0].weight.bottom_rows(sparse.columns).transposed(), sparse,
                  kReplace);
  if (batch_->has_bags())
    device::launch(stream_, sparse.size(), kernels::cuda::SpreadRows{embedding_bags()});
}

}  // namespace shardwell::train
