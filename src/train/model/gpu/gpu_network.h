#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "device/blas.h"
#include "device/launch.h"
#include "train/model/architecture.h"
#include "train/model/cpu/mlp.h"
#include "train/model/gpu/gpu_batch.h"

namespace shardwell::train {

/// What `Network` computes, on a GPU. All spans are of GPU memory, and all work is queued on one
/// stream. A batch goes through `begin`, `forward`, and perhaps `backward`.
///
/// Weights, gradients, outputs and the loss are float32 at every precision. At bfloat16 the
/// products read rounded copies, and the hidden units and their gradients exist only in that
/// format.
class GpuNetwork {
 public:
  using LayerDone = std::function<void(std::size_t layer)>;

  GpuNetwork(Architecture architecture, device::Precision precision, const device::Stream& stream);

  /// The weights for all later passes. They last, unchanged, until those have run.
  void set_weights(Mlp::Layers layers);

  /// The copy that `set_weights` has made of a layer's weights. Empty unless factors are bfloat16.
  [[nodiscard]] Buffer<BFloat16> rounded_weights(std::size_t layer) const;

  /// Makes room for a batch, which lasts until its passes have run.
  /// REQUIRES: those of the batch before have run.
  void begin(const GpuBatch& batch);

  /// Room for a table's row for each of the batch's ids. Fill it before `forward`; `backward`
  /// replaces the rows with their gradients.
  [[nodiscard]] Buffer<float> wide_rows() const { return rows(wide_rows_, architecture_.outputs); }
  [[nodiscard]] Buffer<float> embeddings() const {
    return rows(embeddings_, architecture_.embedding_dim);
  }

  /// Computes the outputs, and from them the batch's outcomes and the gradient of its loss.
  void forward(const Dropout& dropout = {});
  /// Calls `done` for each hidden layer but the first, and the output layer, once its gradients are
  /// queued.
  void backward(std::span<const Layer<float>> gradients, const LayerDone& done);

 private:
  using Matrix = device::GpuMatrix;
  using Factor = device::MatmulOperand;
  /// Room for a factor in `format_`.
  using FactorArray = GpuArray<std::byte>;

  struct LayerState {
    Factor weight;
    const float* bias = nullptr;
    FactorArray rounded_weight;
  };

  [[nodiscard]] Buffer<float> rows(const GpuArray<float>& array, std::size_t width) const {
    return {array.data(), batch_->ids().size() * width, stream_.get()};
  }
  [[nodiscard]] Matrix per_sample(const GpuArray<float>& array, std::size_t width) const {
    return {array.data(), batch_->size(), width};
  }
  [[nodiscard]] Factor per_sample(const FactorArray& array, std::size_t width) const {
    return {array.data(), batch_->size(), width, format_};
  }
  [[nodiscard]] Matrix outputs() const { return per_sample(outputs_, architecture_.outputs); }
  [[nodiscard]] Matrix sparse_inputs() const;
  /// The dense inputs of a layer of the deep part.
  [[nodiscard]] Factor inputs_of(std::size_t layer) const {
    return layer == 0 ? dense_ : per_sample(units_[layer - 1], architecture_.hidden[layer - 1]);
  }
  [[nodiscard]] kernels::cuda::Bags bags(const GpuArray<float>& rows, Matrix sums) const;
  [[nodiscard]] kernels::cuda::Bags embedding_bags() const;

  /// The matrix itself if it is in `format_`, else its copy in `room` once `rounder_` is flushed.
  [[nodiscard]] Factor as_factor(const float* data, std::size_t rows, std::size_t columns,
                                 FactorArray& room);
  void forward_deep(const Dropout& dropout);
  void backward_deep(Factor delta, std::span<const Layer<float>> gradients, const LayerDone& done);
  void add_output_bias(const float* bias);
  void sum_rows(Factor rows, std::span<float> out);

  Architecture architecture_;
  kernels::Format format_;
  device::Stream stream_;
  std::unique_ptr<device::Blas> blas_;
  device::KernelBatcher<kernels::cuda::ToBFloat16> rounder_;
  std::vector<LayerState> layers_;

  const GpuBatch* batch_ = nullptr;
  std::size_t largest_batch_ = 0;
  float kept_scale_ = 1;
  Factor dense_;
  Factor sparse_;

  GpuArray<float> wide_rows_;
  GpuArray<float> embeddings_;
  GpuArray<float> bag_sums_;
  GpuArray<float> sums_;            // The result of the last product into a hidden layer.
  GpuArray<float> outputs_;         // They become their own gradient.
  std::vector<FactorArray> units_;  // By hidden layer.
  FactorArray delta_;               // The gradient of one hidden layer's units.
  FactorArray ones_;
  FactorArray rounded_dense_;
  FactorArray rounded_sparse_;
  FactorArray rounded_outputs_;
};

}  // namespace shardwell::train
