#include <fmt/format.h>

#include <limits>

#include "cli/checkpoint_flags.h"
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/optimizer_flags.h"
#include "cli/server_flags.h"
#include "cluster/cluster_spec.h"
#include "data/formats/cells.h"
#include "shardwell/job.h"
#include "train/checkpoint_scorer.h"
#include "train/trainer.h"

namespace shardwell::cli {
namespace {

constexpr std::uint64_t kMaxWidth = std::uint64_t{1} << 20U;
constexpr std::uint64_t kMaxBatch = std::uint64_t{1} << 24U;
constexpr std::uint64_t kMaxEmbeddingDim = 4096;

std::optional<std::uint64_t> count_if_given(const Flags& flags, std::string_view name,
                                            std::uint64_t most) {
  return flags.has(name) ? std::optional(flags.whole(name, 1, most)) : std::nullopt;
}

// More epochs go on with the same run, unless its schedule depends on their number.
train::TrainingFlags recipe_of(const Flags& flags, const train::TrainConfig& config) {
  train::TrainingFlags recipe;
  for (const char* name :
       {"optimizer", "lr",           "table-optimizer", "table-lr",     "weight-decay", "momentum",
        "schedule",  "warmup-steps", "decay-epochs",    "decay-factor", "dropout",      "batch",
        "resample",  "class-weight", "threshold",       "admit-after",  "evict-after",  "patience",
        "monitor",   "init-from",    "table-storage"}) {
    if (!flags.has(name)) continue;
    const std::string text = data::normalised(flags.text(name));
    const auto number = data::parse_number(text, '.');
    recipe[name] = number ? fmt::to_string(*number) : text;
  }
  for (const char* name : {"nesterov", "evict-when-full"}) {
    if (flags.has(name)) recipe.emplace(name, "");
  }
  if (config.epochs)
    recipe["epochs"] = config.decay == train::Decay::cosine ? std::to_string(*config.epochs) : "";
  return recipe;
}

void read_training(const Flags& flags, train::TrainConfig& config) {
  config.data = data_choices(flags);

  config.model = static_cast<train::ModelKind>(flags.choice("model", train::kModelNames));
  config.hidden = flags.wholes("hidden", 1, kMaxWidth);
  config.embedding_dim = flags.whole("embedding-dim", 1, kMaxEmbeddingDim);
  if (flags.has("dropout")) config.dropout = flags.fraction("dropout");
  config.precision =
      static_cast<device::Precision>(flags.choice("precision", device::kPrecisionNames));
  read_optimizers(flags, config);

  config.admit_after = static_cast<std::uint32_t>(flags.whole("admit-after", 1, kMaxSteps));
  config.evict_after =
      static_cast<std::uint32_t>(count_if_given(flags, "evict-after", kMaxSteps).value_or(0));
  config.evict_when_full = flags.has("evict-when-full");
  config.table_storage = parse_storage(flags.text("table-storage"));

  if (flags.has("resample")) config.resample = flags.share("resample");
  if (flags.has("class-weight")) config.class_weight = flags.text("class-weight");
  if (flags.has("threshold")) config.threshold = flags.share("threshold");

  config.batch = count_if_given(flags, "batch", kMaxBatch);
  config.epochs = count_if_given(flags, "epochs", kMaxEpochs);
  config.steps_per_epoch = count_if_given(flags, "steps-per-epoch", kMaxSteps);
  config.validation_steps = count_if_given(flags, "validation-steps", kMaxSteps);
  config.patience = count_if_given(flags, "patience", kMaxEpochs);
  if (flags.has("monitor")) config.monitor = flags.text("monitor");
  if (!config.epochs && !flags.has("validation-split") &&
      config.monitor.value_or("val_").starts_with("val_")) {
    config.data.default_split.reset();
  }
  config.recipe = recipe_of(flags, config);
}

Options options_of(const Flags& flags) {
  Options options = layout_options(flags);
  if (flags.has("mode")) options.mode = flags.parsed("mode", parse_mode);
  if (flags.has("staleness")) options.staleness = flags.whole("staleness", 0, kMaxSteps);
  options.transport = flags.parsed("transport", parse_transport);
  options.seed = flags.whole("seed", 0, std::numeric_limits<std::uint64_t>::max());
  if (flags.has("clip-norm")) options.clip_norm = flags.amount("clip-norm");
  if (flags.has("memory-limit")) options.memory_limit = flags.bytes("memory-limit");
  options.compression = flags.parsed("compress", parse_compression);
  options.timeout = flags.seconds("timeout");
  return options;
}

int train(const Flags& flags) {
  Options options = options_of(flags);
  train::TrainConfig config;
  read_servers(flags, options);
  const auto environment = cluster::process_environment();
  const Options filled = cluster::with_environment(options, environment);
  const auto membership = cluster::cluster_spec_of(filled, environment);
  if (flags.has("job") && !membership) Flags::refuse("job", "it needs --connect");
  // The trainer's rates follow the number of workers, so it compares its flags in their place.
  config.is_unnamed = filled.connect && !flags.has("job");
  options.job = flags.text("job");
  config.out = flags.has("out") ? flags.text("out") : filled.out;
  read_checkpoints(flags, membership.has_value(), options, config);
  // A rank that is told to serve needs no data. Any other learns only later whether it will.
  if ((membership ? membership->role : filled.role) != Role::ps) read_training(flags, config);
  config.seed = options.seed;
  train::CheckpointScorer evaluator(config);
  return run(
      options, [&](Worker& worker) { train::train(worker, config); },
      [&](Worker& worker) { evaluator.score(worker); });
}

}  // namespace

Command train_command() {
  FlagGroup layout = layout_flags();
  layout.flags.insert(
      layout.flags.end(),
      {{"mode", "sync|async", "How commits become updates (default SHARDWELL_MODE, else sync)"},
       {"staleness", "K", "In async mode, keep workers within K commits of the slowest"},
       {"transport", "NAME", "auto, one-sided, two-sided or nccl", "auto"},
       {"compress", "NAME",
        "For slow links: none, float16, bfloat16, or top-k[:SHARE] with bfloat16 pulls", "none"},
       {"timeout", "SECONDS", "The silence after which a rank counts as lost", "120"}});
  return {"train",
          "Train a model, alone or on every rank that mpirun or srun starts",
          {data_flags(),
           csv_flags(),
           {"Model",
            {{"model", "NAME", "linear, mlp or wide-deep", "mlp"},
             {"hidden", "N,N", "The widths of the hidden layers", "256,128"},
             {"embedding-dim", "N", "The width of a category's embedding", "16"},
             {"dropout", "F",
              "The share of hidden units dropped in training (default 0.3; 0 for images, and under "
              "--epochs)"},
             {"precision", "NAME",
              "Of matrix products on a GPU: float32, tf32 or bfloat16. Weights stay float32",
              "float32"}}},
           optimizer_flags(),
           {"Tables",
            {{"admit-after", "N", "Give an id a row once it has been seen this often", "1"},
             {"evict-after", "STEPS", "Drop a row after this many steps without its id"},
             {"table-storage", "TYPE", "Keep rows as float32, float16 or bfloat16", "float32"},
             {"memory-limit", "SIZE",
              "What each ps may hold, such as 20G (default from its cgroup and host)"},
             {"evict-when-full", "", "At that limit, drop rows that were long unused, and go on"}}},
           {"Imbalance",
            {{"resample", "F", "Draw this share of each training batch from the positive class"},
             {"class-weight", "WEIGHTS", "balanced, or LABEL=WEIGHT,... for the training loss"},
             {"threshold", "F",
              "The probability above which a sample counts as positive (default 0.5, moved by "
              "--resample)"}}},
           {"Run",
            {{"batch", "N",
              "Samples per update: split over the workers in sync mode, each one's own in async "
              "mode (default 256, or less for small data)"},
             {"epochs", "N",
              "How many epochs to train (default until validation stops improving, on a tenth of "
              "--data if there is no other)"},
             {"steps-per-epoch", "N", "Updates in an epoch (default one pass over the data)"},
             {"validation-steps", "N", "Batches to validate on (default all)"},
             {"patience", "N",
              "Stop after N epochs without a gain (default 2 to 10, and never under --epochs)"},
             {"monitor", "METRIC",
              "The model of the best epoch by this is kept (default val_loss; val_auc under "
              "--class-weight)"},
             {"seed", "N", "Decides initial values, the split, the order of samples and dropout",
              "0"}}},
           checkpoint_flags(),
           layout,
           server_flags({{"job", "NAME", "Jobs of different names share nothing", "default"}})},
          train};
}

}  // namespace shardwell::cli
