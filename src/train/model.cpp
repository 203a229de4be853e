#include "train/model.h"

namespace shardwell::train {

Model::Model(Worker& worker, const Architecture& architecture, const Plan& plan)
    : network_(architecture) {
  const auto layers = architecture.layers();
  for (const auto& [name, inputs, outputs] : layers) {
    const bool is_last = variables_.size() + 1 == layers.size();
    TensorOptions options = plan.tensors;
    std::optional<Tensor> weight;
    if (!is_last || !architecture.is_wide()) options.init = Glorot{};
    if (inputs > 0) weight = worker.tensor(name + ".weight", {inputs, outputs}, options);
    options.init = Constant{is_last ? plan.first_logit : 0};
    variables_.push_back({weight, worker.tensor(name + ".bias", {outputs}, options)});
  }
  if (architecture.has_wide_table())
    wide_table_ = worker.table(kWideTable, architecture.outputs, plan.wide_table);
  if (architecture.has_embeddings()) {
    embeddings_ = worker.table(kEmbeddingTable, architecture.embedding_dim, plan.embeddings);
  }
  if (plan.commits > 1 && is_predictable(plan.tensors.optimizer)) forecasts_.resize(layers.size());
}

std::size_t Model::parameters() const {
  std::size_t total = 0;
  for (const auto& [weight, bias] : variables_)
    total += (weight ? weight->size() : 0) + bias.size();
  return total;
}

void Model::pull() {
  layers_.clear();
  for (const auto& [weight, bias] : variables_) {
    layers_.push_back({weight ? weight->view() : std::span<const float>(), bias.view()});
  }
}

void Model::train(const data::Batch& batch, const Objective& objective, const Dropout& dropout,
                  Step& step, std::vector<Outcome>& outcomes) {
  if (batch.size == 0) return;
  Handle wide;
  if (wide_table_) wide = wide_table_->pull_async(batch.ids, network_.wide_rows(batch));
  if (embeddings_) embeddings_->pull(batch.ids, network_.embeddings(batch));
  pull();
  wide.wait();
  for (std::size_t i = 0; i < forecasts_.size(); ++i)
    layers_[i].weight = forecasts_[i].advance(layers_[i].weight);

  gradients_.clear();
  for (const auto& [weight, bias] : variables_) {
    gradients_.push_back(
        {weight ? step.gradient(*weight) : std::span<float>(), step.gradient(bias)});
  }
  objective.apply(network_.forward(layers_, batch, dropout), batch, outcomes);
  network_.backward(layers_, batch, gradients_);
  if (wide_table_) step.push(*wide_table_, batch.ids, network_.wide_rows(batch));
  if (embeddings_) step.push(*embeddings_, batch.ids, network_.embeddings(batch));
}

void Model::evaluate(const data::Batch& batch, const Objective& objective,
                     std::vector<Outcome>& outcomes) {
  Handle wide;
  if (wide_table_) wide = wide_table_->lookup_async(batch.ids, network_.wide_rows(batch));
  if (embeddings_) embeddings_->lookup(batch.ids, network_.embeddings(batch));
  wide.wait();
  objective.apply(network_.forward(layers_, batch), batch, outcomes);
}

void Model::save(const std::filesystem::path& path, const ModelFacts& facts) {
  std::vector<Table> tables;
  if (wide_table_) tables.push_back(*wide_table_);
  if (embeddings_) tables.push_back(*embeddings_);
  pull();
  write_model(path, facts, layers_, tables);
}

}  // namespace shardwell::train
