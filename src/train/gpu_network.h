#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "device/blas.h"
#include "kernels/cuda/arguments.h"
#include "train/architecture.h"
#include "train/gpu_array.h"
#include "train/mlp.h"
#include "train/objective.h"

namespace shardwell::train {

/// What `Network` computes, on a GPU. All spans are of GPU memory, and all work is queued on one
/// stream. A batch goes through `load`, `forward`, `score`, perhaps `backward`, and `finish`.
class GpuNetwork {
 public:
  using Layers = Mlp::Layers;

  GpuNetwork(Architecture architecture, const device::Stream& stream);

  /// Uploads a batch, which lasts until `finish`.
  void load(const data::Batch& batch);

  /// Room for a table's row for each of the batch's ids. Fill it before `forward`; `backward`
  /// replaces the rows with their gradients.
  [[nodiscard]] Buffer<float> wide_rows() const { return rows(wide_rows_, architecture_.outputs); }
  [[nodiscard]] Buffer<float> embeddings() const {
    return rows(embeddings_, architecture_.embedding_dim);
  }

  void forward(Layers layers, const Dropout& dropout = {});
  /// `outcomes` is complete after `finish`.
  void score(const Objective& objective, std::vector<Outcome>& outcomes);
  void backward(Layers layers, std::span<const Layer<float>> gradients);
  /// Waits for the GPU.
  void finish(std::vector<Outcome>& outcomes);

 private:
  using Matrix = device::MatrixOf<float>;

  [[nodiscard]] Buffer<float> rows(const GpuArray<float>& array, std::size_t width) const {
    return {array.data(), batch_->ids.size() * width, stream_.get()};
  }
  [[nodiscard]] Matrix per_sample(const GpuArray<float>& array, std::size_t width) const {
    return {array.data(), batch_->size, width};
  }
  [[nodiscard]] bool has_bags() const { return !batch_->ends.empty(); }
  [[nodiscard]] kernels::cuda::Bags bags(const GpuArray<float>& rows, Matrix sums) const;
  [[nodiscard]] Matrix dense_inputs() const { return per_sample(features_, architecture_.inputs); }
  [[nodiscard]] Matrix sparse_inputs() const;
  [[nodiscard]] Matrix units(std::size_t layer) const {
    return per_sample(units_[layer], widths_[layer]);
  }
  [[nodiscard]] Matrix delta(std::size_t layer) const;
  [[nodiscard]] Matrix outputs() const { return units(widths_.size() - 1); }
  void forward_deep(Layers layers, const Dropout& dropout);
  void backward_deep(Layers layers, std::span<const Layer<float>> gradients);
  void add_bias(Matrix units, std::span<const float> bias, bool is_hidden,
                const kernels::DropoutMask& mask = {});
  void sum_rows(Matrix rows, std::span<float> out);

  Architecture architecture_;
  device::Stream stream_;
  std::unique_ptr<device::Blas> blas_;
  std::vector<std::size_t> widths_;  // Of the hidden layers, and then of the outputs.
  const data::Batch* batch_ = nullptr;
  float kept_scale_ = 1;

  GpuArray<float> features_;
  GpuArray<std::size_t> ends_;
  GpuArray<float> id_weights_;
  GpuArray<float> ones_;
  GpuArray<float> wide_rows_;
  GpuArray<float> embeddings_;
  GpuArray<float> bag_sums_;
  std::vector<GpuArray<float>> units_;   // By layer. The last become their own gradient.
  std::vector<GpuArray<float>> deltas_;  // By hidden layer.
  GpuArray<Outcome> outcomes_;
};

}  // namespace shardwell::train
