#include "train/model/compute_backend.h"
#include "train/model/cpu/network.h"
#include "train/model/staleness.h"

namespace shardwell::train {
namespace {

class CpuBackend final : public ComputeBackend {
 public:
  CpuBackend(const Architecture& architecture, const ModelVariables& variables, Worker& worker)
      : variables_(variables),
        worker_(worker),
        network_(architecture),
        predictions_(variables.are_predicted ? variables.layers.size() : 0) {
    for (const auto& [weight, bias] : variables.layers) {
      if (weight) tensors_.push_back(*weight);
      tensors_.push_back(bias);
    }
  }

  [[nodiscard]] bool is_asynchronous() const override { return false; }
  [[nodiscard]] bool can_run_ahead() const override { return false; }

  void load(data::Dataset& dataset, std::span<const std::uint64_t> rows,
            const LossFunction& objective) override {
    dataset.gather(rows, batch_);
    objective_ = &objective;
  }

  std::span<const Outcome> train(const Dropout& dropout, Step& step) override {
    const auto& [layers, wide_table, embeddings, are_predicted] = variables_;
    Handle wide;
    if (wide_table) wide = wide_table->pull_async(batch_.ids, network_.wide_rows(batch_));
    if (embeddings) embeddings->pull(batch_.ids, network_.embeddings(batch_));
    pull();
    wide.wait();
    for (std::size_t i = 0; i < predictions_.size(); ++i)
      layers_[i].weight = predictions_[i].advance(layers_[i].weight);

    gradients_.clear();
    for (const auto& [weight, bias] : layers) {
      gradients_.push_back(
          {weight ? step.gradient(*weight) : std::span<float>(), step.gradient(bias)});
    }
    objective_->apply(network_.forward(layers_, batch_, dropout), batch_, outcomes_);
    network_.backward(layers_, batch_, gradients_, [&](std::size_t layer) {
      const auto& [weight, bias] = variables_.layers[layer];
      step.mark_ready(bias);
      if (weight) step.mark_ready(*weight);
    });
    if (wide_table) step.push(*wide_table, batch_.ids, network_.wide_rows(batch_));
    if (embeddings) step.push(*embeddings, batch_.ids, network_.embeddings(batch_));
    return outcomes_;
  }

  void pull() override {
    const std::vector<std::span<const float>> values = worker_.view(tensors_);
    layers_.clear();
    for (auto next = values.begin(); const ModelVariables::Dense& layer : variables_.layers) {
      const std::span<const float> weight = layer.weight ? *next++ : std::span<const float>();
      layers_.push_back({weight, *next++});
    }
  }

  void evaluate() override {
    const auto& [layers, wide_table, embeddings, are_predicted] = variables_;
    Handle wide;
    if (wide_table) wide = wide_table->lookup_async(batch_.ids, network_.wide_rows(batch_));
    if (embeddings) embeddings->lookup(batch_.ids, network_.embeddings(batch_));
    wide.wait();
    objective_->apply(network_.forward(layers_, batch_), batch_, outcomes_);
  }

  [[nodiscard]] std::span<const Outcome> outcomes() override { return outcomes_; }

 private:
  const ModelVariables& variables_;
  Worker& worker_;
  std::vector<Tensor> tensors_;  // Of all layers, in order.
  Network network_;
  std::vector<WeightPrediction> predictions_;  // By layer, of its weights; or none.
  std::vector<Layer<const float>> layers_;
  std::vector<Layer<float>> gradients_;
  data::Batch batch_;
  const LossFunction* objective_ = nullptr;
  std::vector<Outcome> outcomes_;
};

}  // namespace

std::unique_ptr<ComputeBackend> cpu_backend(const Architecture& architecture,
                                            const ModelVariables& variables, Worker& worker) {
  return std::make_unique<CpuBackend>(architecture, variables, worker);
}

}  // namespace shardwell::train
