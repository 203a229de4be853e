#include "train/model/model.h"

#include <deque>

#include "train/model/staleness.h"

namespace shardwell::train {

namespace {

constexpr std::size_t kFloatsInStep = std::size_t{16} << 20U;

void commit_assignments(Step& step) {
  if (const StepResult result = step.commit(); !result.accepted)
    throw Error(ErrorCategory::input, "--init-from: " + result.reason);
}

void assign_rows(Worker& worker, const Table& table, const StoredTable& stored) {
  const std::size_t most = std::max<std::size_t>(1, kFloatsInStep / table.width());
  for (std::size_t done = 0; done < stored.ids.size(); done += most) {
    const std::size_t count = std::min(most, stored.ids.size() - done);
    Step step = worker.step(0);
    step.assign(table, stored.ids.subspan(done, count),
                stored.rows.subspan(done * table.width(), count * table.width()));
    commit_assignments(step);
  }
}

/// Gives `to` the rows that `from` has for the ids of `listed`, which is one of the two.
void copy_rows(Worker& worker, const Table& from, const Table& to, const Table& listed) {
  std::vector<std::uint64_t> ids;
  const auto flush = [&] {
    std::vector<float> rows(ids.size() * from.width());
    from.lookup(ids, rows);
    assign_rows(worker, to, {ids, rows});
    ids.clear();
  };
  listed.scan([&](std::span<const std::uint64_t> some, std::span<const float> /*rows*/) {
    ids.insert(ids.end(), some.begin(), some.end());
    if (ids.size() * from.width() >= kFloatsInStep) flush();
  });
  flush();
}

std::vector<Table> tables_of(const ModelVariables& variables) {
  std::vector<Table> tables;
  if (variables.wide_table) tables.push_back(*variables.wide_table);
  if (variables.embeddings) tables.push_back(*variables.embeddings);
  return tables;
}

std::vector<Tensor> tensors_of(const ModelVariables& variables) {
  std::vector<Tensor> tensors;
  for (const auto& [weight, bias] : variables.layers) {
    if (weight) tensors.push_back(*weight);
    tensors.push_back(bias);
  }
  return tensors;
}

}  // namespace

Model::Model(Worker& worker, const Architecture& architecture, const TrainingPlan& plan,
             device::Precision precision, const StoredModel* first)
    : worker_(worker) {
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
  storage_ = plan.embeddings.storage;
  evicts_ = plan.embeddings.evict_after > 0 || plan.embeddings.evict_when_full;
  variables_.are_predicted = plan.commits > 1 && is_predictable(plan.tensors.optimizer);
  backend_ = worker.gpu() ? gpu_backend(architecture, variables_, worker, precision)
                          : cpu_backend(architecture, variables_, worker);
}

std::size_t Model::parameters() const {
  std::size_t total = 0;
  for (const Tensor& tensor : tensors_of(variables_)) total += tensor.size();
  return total;
}

ModelVariables Model::declare_copy() const {
  const auto tensor = [&](const Tensor& own) {
    return worker_.tensor("best/" + own.name(), own.shape());
  };
  const auto table = [&](const std::optional<Table>& own) -> std::optional<Table> {
    if (!own) return std::nullopt;
    return worker_.table("best/" + own->name(), own->width(),
                         {.init = Constant{}, .storage = storage_});
  };
  ModelVariables copy{{}, table(variables_.wide_table), table(variables_.embeddings)};
  for (const auto& [weight, bias] : variables_.layers)
    copy.layers.push_back({weight ? std::optional(tensor(*weight)) : std::nullopt, tensor(bias)});
  return copy;
}

void Model::copy() const {
  const ModelVariables copy = declare_copy();
  const std::vector<Table> tables = tables_of(copy);
  for (auto to = tables.begin(); const Table& from : tables_of(variables_)) {
    if (evicts_) copy_rows(worker_, from, *to, *to);  // Rows that have gone become zeros.
    copy_rows(worker_, from, *to++, from);
  }
  const std::vector<Tensor> tensors = tensors_of(copy);
  Step step = worker_.step(0);
  for (auto to = tensors.begin(); const Tensor& from : tensors_of(variables_)) {
    std::vector<float> values(from.size());
    from.pull_exact(values);
    step.assign(*to++, values);
  }
  commit_assignments(step);
}

void Model::save(const std::filesystem::path& path, const ModelMetadata& facts,
                 Weights which) const {
  const ModelVariables variables = which == Weights::current ? variables_ : declare_copy();
  std::deque<std::vector<float>> values;
  const auto pulled = [&](const Tensor& tensor) -> std::span<const float> {
    tensor.pull_exact(values.emplace_back(tensor.size()));
    return values.back();
  };
  std::vector<Layer<const float>> layers;
  layers.reserve(variables.layers.size());
  for (const auto& [weight, bias] : variables.layers)
    layers.push_back({weight ? pulled(*weight) : std::span<const float>(), pulled(bias)});
  write_model(path, facts, layers, tables_of(variables));
}

}  // namespace shardwell::train
