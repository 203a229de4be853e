#include "train/network.h"
#include "train/passes.h"
#include "train/staleness.h"

namespace shardwell::train {
namespace {

class CpuPasses final : public Passes {
 public:
  CpuPasses(const Architecture& architecture, const Variables& variables)
      : variables_(variables),
        network_(architecture),
        forecasts_(variables.are_forecast ? variables.layers.size() : 0) {}

  void train(const data::Batch& batch, const Objective& objective, const Dropout& dropout,
             Step& step, std::vector<Outcome>& outcomes) override {
    const auto& [layers, wide_table, embeddings, are_forecast] = variables_;
    Handle wide;
    if (wide_table) wide = wide_table->pull_async(batch.ids, network_.wide_rows(batch));
    if (embeddings) embeddings->pull(batch.ids, network_.embeddings(batch));
    pull();
    wide.wait();
    for (std::size_t i = 0; i < forecasts_.size(); ++i)
      layers_[i].weight = forecasts_[i].advance(layers_[i].weight);

    gradients_.clear();
    for (const auto& [weight, bias] : layers) {
      gradients_.push_back(
          {weight ? step.gradient(*weight) : std::span<float>(), step.gradient(bias)});
    }
    objective.apply(network_.forward(layers_, batch, dropout), batch, outcomes);
    network_.backward(layers_, batch, gradients_);
    if (wide_table) step.push(*wide_table, batch.ids, network_.wide_rows(batch));
    if (embeddings) step.push(*embeddings, batch.ids, network_.embeddings(batch));
  }

  void pull() override { variables_.view(layers_); }

  void evaluate(const data::Batch& batch, const Objective& objective,
                std::vector<Outcome>& outcomes) override {
    const auto& [layers, wide_table, embeddings, are_forecast] = variables_;
    Handle wide;
    if (wide_table) wide = wide_table->lookup_async(batch.ids, network_.wide_rows(batch));
    if (embeddings) embeddings->lookup(batch.ids, network_.embeddings(batch));
    wide.wait();
    objective.apply(network_.forward(layers_, batch), batch, outcomes);
  }

 private:
  const Variables& variables_;
  Network network_;
  std::vector<Forecast> forecasts_;  // By layer, of its weights; or none.
  std::vector<Layer<const float>> layers_;
  std::vector<Layer<float>> gradients_;
};

}  // namespace

std::unique_ptr<Passes> cpu_passes(const Architecture& architecture, const Variables& variables) {
  return std::make_unique<CpuPasses>(architecture, variables);
}

}  // namespace shardwell::train
