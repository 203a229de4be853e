#include "cli/optimizer_flags.h"

#include <array>

namespace shardwell::cli {
namespace {

const std::vector<std::string_view> kNames{"sgd",     "momentum", "adam", "adamw",
                                           "adagrad", "rmsprop",  "ftrl", "rowwise-adagrad"};

// In the order of the names.
constexpr std::array<Optimizer, 8> kDefaults{Sgd{},
                                             Momentum{},
                                             Adam{},
                                             AdamW{},
                                             Adagrad{.lr = 0.1},
                                             RmsProp{.lr = 0.001},
                                             Ftrl{},
                                             RowwiseAdagrad{.lr = 0.1}};
constexpr std::size_t kAdam = 2;
constexpr std::size_t kAdagrad = 4;

void set_lr(train::OptimizerChoice& choice, double lr) {
  choice.lr_is_given = true;
  std::visit(
      [lr](auto& optimizer) {
        if constexpr (requires { optimizer.lr; }) optimizer.lr = lr;
      },
      choice.optimizer);
}

template <class O>
void set_hyperparameters(const Flags& flags, O& optimizer) {
  if (flags.has("weight-decay")) {
    if constexpr (requires { optimizer.weight_decay; })
      optimizer.weight_decay = flags.amount("weight-decay");
    if constexpr (requires { optimizer.l2; }) optimizer.l2 = flags.amount("weight-decay");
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
}

train::OptimizerChoice choice_of(const Flags& flags, std::size_t kind) {
  train::OptimizerChoice choice{kDefaults.at(kind)};
  std::visit([&](auto& optimizer) { set_hyperparameters(flags, optimizer); }, choice.optimizer);
  if (flags.has("lr")) set_lr(choice, flags.amount("lr"));
  choice.momentum_is_given = flags.has("momentum");
  return choice;
}

}  // namespace

FlagGroup optimizer_flags() {
  return {
      "Optimizer",
      {{"optimizer", "NAME",
        "sgd, momentum, adam, adamw, adagrad, rmsprop or ftrl (default adam; adagrad for a linear "
        "model)"},
       {"lr", "F", "The learning rate (default by optimizer; 0.001 for adam)"},
       {"table-optimizer", "NAME",
        "The same for tables, or rowwise-adagrad (default --optimizer if given, else adagrad)"},
       {"table-lr", "F",
        "The tables' rate (default --lr if their optimizer is the same; 0.1 for adagrad)"},
       {"weight-decay", "F",
        "Weight decay; for ftrl, its l2. This and the next two reach tables whose optimizer is the "
        "same"},
       {"momentum", "F", "For momentum, adam and adamw (default 0.9) and rmsprop (default 0)"},
       {"nesterov", "", "Use Nesterov's momentum"},
       {"clip-norm", "F", "Scale each update's gradients down to this joint norm"},
       {"schedule", "NAME", "The rate's decay: constant, step or cosine", "constant"},
       {"warmup-steps", "N", "Raise the rate from 0 over these steps", "0"},
       {"decay-epochs", "N", "The epochs between drops of the step schedule", "10"},
       {"decay-factor", "F", "What each drop multiplies the rate by", "0.1"}}};
}

void read_optimizers(const Flags& flags, train::TrainConfig& config) {
  const bool is_linear = config.model == train::ModelKind::linear;
  std::size_t kind = is_linear ? kAdagrad : kAdam;
  std::size_t table_kind = kAdagrad;
  if (flags.has("optimizer"))
    kind = table_kind = flags.choice("optimizer", {kNames.begin(), kNames.end() - 1});
  if (flags.has("table-optimizer")) table_kind = flags.choice("table-optimizer", kNames);

  // A rate means something only for its own optimizer, so tables with another keep its defaults.
  config.optimizer = choice_of(flags, kind);
  config.table_optimizer = {kDefaults.at(table_kind)};
  if (table_kind == kind) config.table_optimizer = config.optimizer;
  if (flags.has("table-lr")) set_lr(config.table_optimizer, flags.amount("table-lr"));
  if (kind == kAdagrad && !is_linear && !flags.has("lr")) {
    std::get<Adagrad>(config.optimizer.optimizer).lr = Adagrad{}.lr;  // Layers need shorter steps.
  }

  config.decay =
      static_cast<train::Decay>(flags.choice("schedule", {"constant", "step", "cosine"}));
  config.decay_epochs = flags.whole("decay-epochs", 1, kMaxEpochs);
  config.decay_factor = flags.fraction("decay-factor");
  config.warmup_steps = flags.whole("warmup-steps", 0, kMaxSteps);
}

}  // namespace shardwell::cli
