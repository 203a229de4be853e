#include <fmt/format.h>

#include <filesystem>

#include "checkpoint/folder.h"
#include "checkpoint/record_file.h"
#include "checkpoint/stored_shards.h"
#include "cli/commands.h"
#include "data/formats/cells.h"
#include "store/optimizers.h"
#include "train/model/model_file.h"
#include "train/run_state.h"

namespace shardwell::cli {
namespace {

void print_variable(const checkpoint::StoredVariable& variable, std::uint64_t rows) {
  const store::VariableSpec& spec = variable.spec;
  fmt::print(
      "  {}  {}  {}, {} updates\n", data::in_quotes(spec.name),
      spec.is_table ? fmt::format("{} rows of {}", rows, spec.size()) : store::describe(spec.shape),
      store::name_of(spec.config.optimizer), variable.progress.updates);
}

void inspect_checkpoint(checkpoint::FileSystem& files, const checkpoint::Path& path) {
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
  std::vector<std::uint64_t> rows(manifest.variables.size());
  std::uint64_t bytes = 0;
  for (std::size_t ps = 0; ps < manifest.parts.size(); ++ps) {
    const checkpoint::StoredShards shards(files, path, manifest, ps);
    shards.verify();
    bytes += manifest.parts[ps].bytes;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const store::VariableSpec& spec = manifest.variables[i].spec;
      if (spec.is_table) rows[i] += shards.table(spec.name).count_rows();
    }
  }
  for (const std::vector<wire::LayerInfo>& chain : manifest.chains) {
    for (const wire::LayerInfo& layer : chain) bytes += layer.seal.bytes;
  }
  checkpoint::verify_records(files, path, manifest);

  fmt::print("{}: a sound checkpoint of step {}, {} bytes from {} ps\n", path.string(),
             manifest.step, bytes, manifest.parts.size());
  if (auto state = train::run_state_in(bytes_of(manifest.remembered).span())) {
    state->catch_up(manifest.step);
    fmt::print("  shardwell train {}, after {} whole epochs and {} samples\n", state->model,
               state->epochs.size(), state->position);
  } else if (!manifest.remembered.empty()) {
    fmt::print("  {} bytes of the program's own\n", manifest.remembered.size());
  }
  for (std::size_t i = 0; i < rows.size(); ++i) print_variable(manifest.variables[i], rows[i]);
  for (const checkpoint::StoredRecordQueue& queue : manifest.record_queues)
    fmt::print("  {}  a queue of {} records\n", data::in_quotes(queue.name), queue.count);
}

void inspect_model(const std::filesystem::path& path) {
  const train::StoredModel model(path);
  const auto& [encoding, architecture, offset, threshold] = model.facts();
  const auto require_finite = [&](std::span<const float> values) {
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    throw Error(ErrorCategory::input, path.string() + " has a weight that is not finite");
  };
  for (const auto& [weight, bias] : model.layers()) {
    require_finite(weight);
    require_finite(bias);
  }
  require_finite(model.wide_table().rows);
  require_finite(model.embeddings().rows);

  const std::size_t classes = encoding.target.classes.size();
  fmt::print("{}: a sound model, {}, for {}\n", path.string(), architecture.flags(),
             classes > 0 ? fmt::format("{} classes", classes) : "a regression");
  for (const auto& [name, inputs, outputs] : architecture.layers())
    fmt::print("  \"{}\"  {} to {}\n", name, inputs, outputs);
  if (architecture.has_wide_table())
    fmt::print("  \"{}\"  {} rows of {}\n", train::kWideTable, model.wide_table().ids.size(),
               architecture.outputs);
  if (architecture.has_embeddings())
    fmt::print("  \"{}\"  {} rows of {}\n", train::kEmbeddingTable, model.embeddings().ids.size(),
               architecture.embedding_dim);
}

int inspect(const Flags& flags) {
  const std::filesystem::path path = flags.operand();
  std::error_code ignored;
  const std::filesystem::path model = is_directory(path, ignored) ? path / train::kModelFile : path;
  const bool has_model = model == path || exists(model, ignored);
  checkpoint::PosixFileSystem files;
  const std::vector<checkpoint::Path> checkpoints = checkpoint::checkpoints_at(files, path);
  if (checkpoints.empty() && !has_model)
    throw Error(ErrorCategory::input, path.string() + " holds no checkpoint and no model");

  std::string first_damage;
  for (const checkpoint::Path& each : checkpoints) {
    try {
      inspect_checkpoint(files, each);
    } catch (const checkpoint::CorruptCheckpoint& damage) {
      if (!exists(each, ignored)) continue;  // A live job has pruned it.
      fmt::print("{}: DAMAGED: {}\n", each.string(), damage.what());
      if (first_damage.empty()) first_damage = damage.what();
    }
  }
  if (has_model) inspect_model(model);
  if (!first_damage.empty())
    throw Error(ErrorCategory::input, "a checkpoint is damaged: " + first_damage);
  return 0;
}

}  // namespace

Command inspect_command() {
  return {"inspect", "List and verify a job's folder, a checkpoint or a model", {}, inspect, false,
          "PATH"};
}

}  // namespace shardwell::cli
