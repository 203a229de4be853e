#include <limits>

#include "cli/commands.h"
#include "shardwell/job.h"
#include "train/trainer.h"

namespace shardwell::cli {
namespace {

constexpr std::uint64_t kMaxWidth = std::uint64_t{1} << 20U;
constexpr std::uint64_t kMaxBatch = std::uint64_t{1} << 24U;
constexpr std::uint64_t kMaxEpochs = 1'000'000;
constexpr std::uint64_t kMaxSteps = 1'000'000'000;

template <class O>
O with_common_flags(const Flags& flags, O optimizer) {
  if (flags.has("lr")) optimizer.lr = flags.amount("lr");
  if (flags.has("weight-decay")) {
    if constexpr (requires { optimizer.weight_decay; }) {
      optimizer.weight_decay = flags.amount("weight-decay");
    } else {
      optimizer.l2 = flags.amount("weight-decay");
    }
  }
  if constexpr (requires { optimizer.momentum; }) {
    if (flags.has("momentum")) optimizer.momentum = flags.fraction("momentum");
  } else if constexpr (requires { optimizer.beta1; }) {
    if (flags.has("momentum")) optimizer.beta1 = flags.fraction("momentum");
  } else if (flags.has("momentum")) {
    Flags::refuse("momentum", "it applies to the optimizers momentum, adam, adamw and rmsprop");
  }
  if constexpr (requires { optimizer.nesterov; }) {
    optimizer.nesterov = flags.has("nesterov");
  } else if (flags.has("nesterov")) {
    Flags::refuse("nesterov", "it applies to the optimizer momentum");
  }
  return optimizer;
}

Optimizer optimizer_of(const Flags& flags) {
  switch (flags.choice("optimizer",
                       {"sgd", "momentum", "adam", "adamw", "adagrad", "rmsprop", "ftrl"})) {
    case 0:
      return with_common_flags(flags, Sgd{});
    case 1:
      return with_common_flags(flags, Momentum{});
    case 2:
      return with_common_flags(flags, Adam{});
    case 3:
      return with_common_flags(flags, AdamW{});
    case 4:
      return with_common_flags(flags, Adagrad{});
    case 5:
      return with_common_flags(flags, RmsProp{.lr = 0.001});
    default:
      return with_common_flags(flags, Ftrl{});
  }
}

train::Config config_of(const Flags& flags) {
  train::Config config;
  config.data = flags.text("data");
  if (flags.has("out")) config.out = flags.text("out");
  static_cast<void>(flags.choice("model", {"mlp"}));
  config.hidden = flags.wholes("hidden", 1, kMaxWidth);
  config.dropout = flags.fraction("dropout");
  config.optimizer = {optimizer_of(flags), flags.has("lr"), flags.has("momentum")};
  config.decay =
      static_cast<train::Decay>(flags.choice("schedule", {"constant", "step", "cosine"}));
  config.decay_epochs = flags.whole("decay-epochs", 1, kMaxEpochs);
  config.decay_factor = flags.fraction("decay-factor");
  config.warmup_steps = flags.whole("warmup-steps", 0, kMaxSteps);
  if (flags.has("batch")) config.batch = flags.whole("batch", 1, kMaxBatch);
  config.epochs = flags.whole("epochs", 1, kMaxEpochs);
  if (flags.has("steps-per-epoch"))
    config.steps_per_epoch = flags.whole("steps-per-epoch", 1, kMaxSteps);
  return config;
}

Options options_of(const Flags& flags) {
  Options options = layout_options(flags);
  if (flags.has("mode")) options.mode = flags.parsed("mode", parse_mode);
  if (flags.has("staleness")) options.staleness = flags.whole("staleness", 0, kMaxSteps);
  if (flags.text("transport") == "nccl")
    Flags::refuse("transport", "this build has no NCCL support");
  options.transport = flags.parsed("transport", parse_transport);
  options.seed = flags.whole("seed", 0, std::numeric_limits<std::uint64_t>::max());
  if (flags.has("clip-norm")) options.clip_norm = flags.amount("clip-norm");
  return options;
}

int train(const Flags& flags) {
  const Options options = options_of(flags);
  // A rank that is told to serve needs no data. Any other learns only later whether it will.
  train::Config config;
  if (options.role != Role::ps) config = config_of(flags);
  config.seed = options.seed;
  return run(options, [&](Worker& worker) { train::train(worker, config); });
}

}  // namespace

Command train_command() {
  FlagGroup layout = layout_flags();
  layout.flags.insert(
      layout.flags.end(),
      {{"mode", "sync|async", "How commits become updates (default SHARDWELL_MODE, else sync)"},
       {"staleness", "K", "In async mode, keep workers within K commits of the slowest"},
       {"transport", "NAME", "auto, one-sided or two-sided", "auto"}});
  return {
      "train",
      "Train a model, alone or on every rank that mpirun or srun starts",
      {{"Data",
        {{"data", "PATH", "A folder of IDX files, whose t10k pair is the validation set"},
         {"out", "DIR", "Where the model, history.json and summary.json go"}}},
       {"Model",
        {{"model", "NAME", "The kind of model", "mlp"},
         {"hidden", "N,N", "The widths of the hidden layers", "256,128"},
         {"dropout", "F", "The share of hidden units dropped in training", "0"}}},
       {"Optimizer",
        {{"optimizer", "NAME", "sgd, momentum, adam, adamw, adagrad, rmsprop or ftrl", "adam"},
         {"lr", "F", "The learning rate (default by optimizer; 0.001 for adam)"},
         {"weight-decay", "F", "Weight decay; for ftrl, its l2"},
         {"momentum", "F", "For momentum, adam and adamw (default 0.9) and rmsprop (default 0)"},
         {"nesterov", "", "Use Nesterov's momentum"},
         {"clip-norm", "F", "Scale each update's gradients down to this joint norm"},
         {"schedule", "NAME", "The rate's decay: constant, step or cosine", "constant"},
         {"warmup-steps", "N", "Raise the rate from 0 over these steps", "0"},
         {"decay-epochs", "N", "The epochs between drops of the step schedule", "10"},
         {"decay-factor", "F", "What each drop multiplies the rate by", "0.1"}}},
       {"Run",
        {{"batch", "N",
          "Samples per update: split over the workers in sync mode (default 256), each one's own "
          "in async mode"},
         {"epochs", "N", "How many epochs to train", "10"},
         {"steps-per-epoch", "N", "Updates in an epoch (default one pass over the data)"},
         {"seed", "N", "Decides initial values, the order of samples and dropout", "0"}}},
       layout},
      train};
}

}  // namespace shardwell::cli
