#include "train/model.h"

#include <deque>

#include "train/staleness.h"

namespace shardwell::train {

namespace {

void assign_rows(Worker& worker, const Table& table, const StoredTable& stored) {
  const std::size_t most = std::max<std::size_t>(1, (std::size_t{16} << 20U) / table.width());
  for (std::size_t done = 0; done < stored.ids.size(); done += most) {
    const std::size_t count = std::min(most, stored.ids.size() - done);
    Step step = worker.step(0);
    step.assign(table, stored.ids.subspan(done, count),
                stored.rows.subspan(done * table.width(), count * table.width()));
    if (const StepResult result = step.commit(); !result.accepted)
      throw Error(ErrorCategory::input, "--init-from: " + result.reason);
  }
}

}  // namespace

Model::Model(Worker& worker, const Architecture& architecture, const Plan& plan,
             device::Precision precision, const StoredModel* first) {
  const auto layers = architecture.layers();
  for (const auto& [name, inputs, outputs] : layers) {
    const bool is_last = variables_.layers.size() + 1 == layers.size();
    TensorOptions options = plan.tensors;
    std::optional<Tensor> weight;
    if (!is_last || !architecture.is_wide()) options.init = Glorot{};
    if (first != nullptr) options.init = Values{first->layers()[variables_.layers.size()].weight};
    if (inputs > 0) weight = worker.tensor(name + ".weight", {inputs, outputs}, options);
    options.init = Constant{is_last ? plan.first_logit : 0};
    if (first != nullptr) options.init = Values{first->layers()[variables_.layers.size()].bias};
    variables_.layers.push_back({weight, worker.tensor(name + ".bias", {outputs}, options)});
  }
  if (architecture.has_wide_table()) {
    variables_.wide_table = worker.table(kWideTable, architecture.outputs, plan.wide_table);
  }
  if (architecture.has_embeddings()) {
    variables_.embeddings =
        worker.table(kEmbeddingTable, architecture.embedding_dim, plan.embeddings);
  }
  if (first != nullptr) {
    const bool assigns = worker.is_chief() || worker.is_elastic();
    if (assigns && variables_.wide_table)
      assign_rows(worker, *variables_.wide_table, first->wide_table());
    if (assigns && variables_.embeddings)
      assign_rows(worker, *variables_.embeddings, first->embeddings());
    if (!worker.is_elastic()) worker.barrier();
  }
  variables_.are_forecast = plan.commits > 1 && is_predictable(plan.tensors.optimizer);
  passes_ = worker.gpu() ? gpu_passes(architecture, variables_, worker, precision)
                         : cpu_passes(architecture, variables_, worker);
}

std::size_t Model::parameters() const {
  std::size_t total = 0;
  for (const auto& [weight, bias] : variables_.layers)
    total += (weight ? weight->size() : 0) + bias.size();
  return total;
}

void Model::save(const std::filesystem::path& path, const ModelFacts& facts) const {
  std::vector<Table> tables;
  if (variables_.wide_table) tables.push_back(*variables_.wide_table);
  if (variables_.embeddings) tables.push_back(*variables_.embeddings);
  std::deque<std::vector<float>> values;
  const auto pulled = [&](const Tensor& tensor) -> std::span<const float> {
    tensor.pull_exact(values.emplace_back(tensor.size()));
    return values.back();
  };
  std::vector<Layer<const float>> layers;
  layers.reserve(variables_.layers.size());
  for (const auto& [weight, bias] : variables_.layers)
    layers.push_back({weight ? pulled(*weight) : std::span<const float>(), pulled(bias)});
  write_model(path, facts, layers, tables);
}

}  // namespace shardwell::train
