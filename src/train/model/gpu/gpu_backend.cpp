#include <array>

#include "device/launch.h"
#include "train/model/compute_backend.h"
#include "train/model/gpu/gpu_batch.h"
#include "train/model/gpu/gpu_network.h"
#include "train/model/staleness.h"

namespace shardwell::train {
namespace {

/// Weights, activations and gradients stay on the GPU. Only the batch, the tables' rows and each
/// sample's outcome cross to and from the host. One batch is uploaded while the other is computed.
class GpuBackend final : public ComputeBackend {
 public:
  GpuBackend(const Architecture& architecture, const ModelVariables& variables,
             const Worker& worker, device::Precision precision)
      : variables_(variables),
        is_sync_(worker.mode() == Mode::sync),
        gpu_(worker.gpu().value()),
        network_(architecture, precision, stream_),
        copies_(variables.layers.size()) {}

  [[nodiscard]] bool is_asynchronous() const override { return true; }
  // Pulls of rows, and those of async mode, wait for the commit anyway.
  [[nodiscard]] bool can_run_ahead() const override {
    return is_sync_ && !variables_.wide_table && !variables_.embeddings;
  }

  void load(data::Dataset& dataset, std::span<const std::uint64_t> rows,
            const LossFunction& objective) override {
    upload_stream_
        .synchronize();  // A batch that was loaded and never used may still be on its way.
    batches_.at(next_).load(dataset, rows, objective, upload_stream_);
  }

  std::span<const Outcome> train(const Dropout& dropout, Step& step) override {
    const auto& [layers, wide_table, embeddings, are_predicted] = variables_;
    GpuBatch& batch = begin_pass();
    if (wide_table) wide_ = wide_table->pull_async(batch.ids(), network_.wide_rows());
    if (embeddings) deep_ = embeddings->pull_async(batch.ids(), network_.embeddings());
    fetch_weights();
    if (are_predicted) look_ahead();
    set_weights();
    await_rows();
    network_.forward(dropout);
    outcomes_ = batch.download_outcomes(stream_);

    gradients_.clear();
    const auto lent = [&](const Tensor& tensor) {
      return step.cuda_gradient(tensor, stream_.get()).span();
    };
    for (const auto& [weight, bias] : layers)
      gradients_.push_back({weight ? lent(*weight) : std::span<float>(), lent(bias)});
    network_.backward(gradients_, [&](std::size_t layer) {
      const auto& [weight, bias] = variables_.layers[layer];
      step.mark_ready(bias);
      step.mark_ready(weight.value());
    });
    if (wide_table) wide_ = step.push_async(*wide_table, batch.ids(), network_.wide_rows());
    if (embeddings) deep_ = step.push_async(*embeddings, batch.ids(), network_.embeddings());
    return outcomes_;
  }

  void pull() override {
    fetch_weights();
    set_weights();
  }

  void evaluate() override {
    const auto& [layers, wide_table, embeddings, are_predicted] = variables_;
    GpuBatch& batch = begin_pass();
    if (wide_table) wide_ = wide_table->lookup_async(batch.ids(), network_.wide_rows());
    if (embeddings) deep_ = embeddings->lookup_async(batch.ids(), network_.embeddings());
    await_rows();
    network_.forward();
    outcomes_ = batch.download_outcomes(stream_);
  }

  [[nodiscard]] std::span<const Outcome> outcomes() override {
    await_rows();
    stream_.synchronize();
    return outcomes_;
  }

 private:
  struct Copies {
    GpuArray<float> weight;
    GpuArray<float> bias;
    GpuArray<float> last;  // These two are as in a `WeightPrediction`.
    GpuArray<float> ahead;
  };

  GpuBatch& begin_pass() {
    GpuBatch& batch = batches_.at(std::exchange(next_, 1 - next_));
    network_.begin(batch);
    return batch;
  }

  void await_rows() {
    wide_.wait();
    deep_.wait();
  }

  // A sync step has left the weights on this GPU. In async mode all pulls share one round.
  void fetch_weights() {
    std::vector<Handle> pulls;
    const auto fetch = [&](const Tensor& tensor, GpuArray<float>& copy) -> std::span<const float> {
      if (is_sync_) return tensor.cuda_view(stream_.get()).span();
      const std::span<float> values = copy.resize(stream_, tensor.size());
      pulls.push_back(tensor.pull_async({values.data(), values.size(), stream_.get()}));
      return values;
    };
    layers_.clear();
    for (const auto& [weight, bias] : variables_.layers) {
      Copies& copies = copies_[layers_.size()];
      layers_.push_back({weight ? fetch(*weight, copies.weight) : std::span<const float>(),
                         fetch(bias, copies.bias)});
    }
    for (Handle& handle : pulls) handle.wait();
  }

  // Where the update kernel can write the weights in bfloat16, they are rounded here only once.
  void set_weights() {
    if (are_weights_bound_) return;
    network_.set_weights(layers_);
    if (!std::exchange(has_weights_, true)) are_weights_bound_ = is_sync_ && bind_rounded_weights();
  }

  bool bind_rounded_weights() {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const std::optional<Tensor>& weight = variables_.layers[i].weight;
      const Buffer<BFloat16> rounded = network_.rounded_weights(i);
      if (weight && (rounded.size() == 0 || !weight->bind(rounded))) return false;
    }
    return true;
  }

  void look_ahead() {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const std::span<const float> now = layers_[i].weight;
      Copies& copies = copies_[i];
      if (copies.last.data() == nullptr) copies.last.assign(stream_, now);
      layers_[i].weight = copies.ahead.resize(stream_, now.size());
      device::launch(stream_, now.size(),
                     kernels::cuda::Extrapolate{now.data(), copies.last.data(), copies.ahead.data(),
                                                now.size(), WeightPrediction::kIntervals});
    }
  }

  const ModelVariables& variables_;
  bool is_sync_;
  device::Gpu gpu_;
  device::Stream stream_ = gpu_.make_stream(device::Priority::low);
  device::Stream upload_stream_ = gpu_.make_stream();
  std::array<GpuBatch, 2> batches_{GpuBatch(gpu_), GpuBatch(gpu_)};
  std::size_t next_ = 0;  // The batch that `load` fills.
  GpuNetwork network_;
  bool has_weights_ = false;
  bool are_weights_bound_ = false;  // If so, commits keep the bfloat16 copies up to date.
  std::vector<Copies> copies_;      // By layer.
  std::vector<Layer<const float>> layers_;
  std::vector<Layer<float>> gradients_;
  std::span<const Outcome> outcomes_;
  Handle wide_;  // These two move the tables' rows, and borrow from the members above.
  Handle deep_;
};

}  // namespace

std::unique_ptr<ComputeBackend> gpu_backend(const Architecture& architecture,
                                            const ModelVariables& variables, const Worker& worker,
                                            device::Precision precision) {
  return std::make_unique<GpuBackend>(architecture, variables, worker, precision);
}

}  // namespace shardwell::train
