#include "store/optimizers.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "shardwell/error.h"
#include "store/exact_math.h"
#include "store/overloaded.h"

namespace shardwell::store {
namespace {

void require(bool holds, std::string_view name, double value, std::string_view range) {
  if (!holds) {
    throw Error(ErrorCategory::usage, fmt::format("{} must be {}, not {}", name, range, value));
  }
}

void check_non_negative(std::string_view name, double value) {
  require(value >= 0 && value <= static_cast<double>(std::numeric_limits<float>::max()), name,
          value, "finite and at least 0");
}

void check_below_one(std::string_view name, double value) {
  require(value >= 0 && value < 1, name, value, "at least 0 and below 1");
}

void check_fraction(std::string_view name, double value) {
  require(value >= 0 && value <= 1, name, value, "between 0 and 1");
}

/// Checks each field by its name, which means the same in every optimizer that has it.
template <class O>
void check_fields(const O& o) {
  if constexpr (requires { o.lr; }) check_learning_rate(o.lr);
  if constexpr (requires { o.weight_decay; }) check_non_negative("weight_decay", o.weight_decay);
  if constexpr (requires { o.eps; }) check_non_negative("eps", o.eps);
  if constexpr (requires { o.momentum; }) check_non_negative("momentum", o.momentum);
  if constexpr (requires { o.alpha; }) check_fraction("alpha", o.alpha);
  if constexpr (requires { o.beta1; }) {
    check_below_one("beta1", o.beta1);
    check_below_one("beta2", o.beta2);
  }
  if constexpr (requires { o.nesterov; }) {
    check_fraction("dampening", o.dampening);
    require(!o.nesterov || o.dampening == 0, "dampening", o.dampening, "0 with nesterov");
    require(!o.nesterov || o.momentum > 0, "momentum", o.momentum, "above 0 with nesterov");
  }
  if constexpr (requires { o.initial_accumulator; }) {
    check_non_negative("initial_accumulator", o.initial_accumulator);
  }
  if constexpr (requires { o.lr_decay; }) check_non_negative("lr_decay", o.lr_decay);
  if constexpr (requires { o.l1; }) {
    check_non_negative("beta", o.beta);
    check_non_negative("l1", o.l1);
    check_non_negative("l2", o.l2);
  }
}

float narrow(double value) { return static_cast<float>(value); }

/// Turns hyperparameters into the constants of one update.
struct RuleMaker {
  double factor;
  std::uint64_t update;

  kernels::Rule operator()(const NoOptimizer& /*none*/) const { return kernels::AddRule{}; }

  kernels::Rule operator()(const Sgd& o) const {
    return kernels::SgdRule{narrow(o.lr * factor), narrow(o.weight_decay)};
  }

  kernels::Rule operator()(const Momentum& o) const {
    const bool damped = update > 1 && o.momentum != 0;
    return kernels::MomentumRule{narrow(o.lr * factor), narrow(o.weight_decay), narrow(o.momentum),
                                 damped ? narrow(1 - o.dampening) : 1, o.nesterov};
  }

  kernels::Rule operator()(const Adam& o) const { return adam(o, o.weight_decay, 1); }

  kernels::Rule operator()(const AdamW& o) const {
    return adam(o, 0, 1 - o.lr * factor * o.weight_decay);
  }

  kernels::Rule operator()(const Adagrad& o) const { return adagrad(o); }
  kernels::Rule operator()(const RowwiseAdagrad& o) const { return adagrad(o); }

  kernels::Rule operator()(const RmsProp& o) const {
    if (o.centered) return rms_prop<3>(o);
    if (o.momentum > 0) return rms_prop<2>(o);
    return rms_prop<1>(o);
  }

  kernels::Rule operator()(const Ftrl& o) const {
    return kernels::FtrlRule{narrow(1 / (o.lr * factor)), narrow(o.beta), narrow(o.l1),
                             narrow(o.l2)};
  }

  template <class O>
  [[nodiscard]] kernels::AdamRule adam(const O& o, double weight_decay, double shrink) const {
    return {.step_size = narrow(o.lr * factor / (1 - power(o.beta1, update))),
            .unbias = narrow(1 / std::sqrt(1 - power(o.beta2, update))),
            .intake1 = narrow(1 - o.beta1),
            .beta2 = narrow(o.beta2),
            .intake2 = narrow(1 - o.beta2),
            .eps = narrow(o.eps),
            .weight_decay = narrow(weight_decay),
            .shrink = narrow(shrink)};
  }

  template <class O>
  [[nodiscard]] kernels::AdagradRule adagrad(const O& o) const {
    const double lr = o.lr * factor / (1 + static_cast<double>(update - 1) * o.lr_decay);
    return {narrow(lr), narrow(o.weight_decay), narrow(o.eps)};
  }

  template <int Slots>
  [[nodiscard]] kernels::RmsPropRule<Slots> rms_prop(const RmsProp& o) const {
    return {narrow(o.lr * factor), narrow(o.weight_decay), narrow(o.alpha),
            narrow(1 - o.alpha),   narrow(o.eps),          narrow(o.momentum)};
  }
};

/// Restates PyTorch's rule for one update as Keras has it. `lr` is the rate of this update.
struct KerasConvention {
  double lr;

  void operator()(kernels::MomentumRule& rule) const {
    decouple(rule);
    rule.intake = std::exchange(rule.lr, 1.0F);
  }

  void operator()(kernels::AdamRule& rule) const {
    decouple(rule);
    rule.eps *= rule.unbias;
  }

  void operator()(kernels::AdagradRule& rule) const {
    decouple(rule);
    std::swap(rule.eps, rule.eps_in_root);
  }

  template <int Slots>
  void operator()(kernels::RmsPropRule<Slots>& rule) const {
    decouple(rule);
    std::swap(rule.eps, rule.eps_in_root);
    if constexpr (Slots > 1) std::swap(rule.lr, rule.gain);
  }

  void operator()(const auto& /*the same in both*/) const {}

  void decouple(auto& rule) const {
    rule.shrink *= narrow(1 - lr * static_cast<double>(std::exchange(rule.weight_decay, 0.0F)));
  }
};

}  // namespace

std::string_view name_of(const Optimizer& optimizer) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"no optimizer", "Sgd", "Momentum", "Adam", "AdamW",
                                       "Adagrad", "RmsProp", "Ftrl", "RowwiseAdagrad"});
  static_assert(kNames.size() == std::variant_size_v<Optimizer>);
  return kNames.at(optimizer.index());
}

void check_learning_rate(double lr) { check_non_negative("the learning rate", lr); }

void check(const OptimizerConfig& config) {
  std::visit([](const auto& optimizer) { check_fields(optimizer); }, config.optimizer);
  check_non_negative("clip_value", config.clip_value);
  if (config.convention != Convention::pytorch &&
      (config.convention != Convention::keras || std::holds_alternative<Ftrl>(config.optimizer) ||
       std::holds_alternative<RowwiseAdagrad>(config.optimizer))) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} has no such convention", name_of(config.optimizer)));
  }
  if (const auto* decay = std::get_if<StepDecay>(&config.schedule.decay)) {
    require(decay->every > 0, "the schedule's every", 0, "at least 1");
    check_fraction("the schedule's factor", decay->factor);
  }
  if (const auto* decay = std::get_if<CosineDecay>(&config.schedule.decay)) {
    require(decay->steps > 0, "the schedule's steps", 0, "at least 1");
    check_fraction("the schedule's floor", decay->floor);
  }
}

double learning_rate(const Optimizer& optimizer) {
  return std::visit(
      Overloaded{[](NoOptimizer /*none*/) { return 0.0; }, [](auto chosen) { return chosen.lr; }},
      optimizer);
}

void set_learning_rate(Optimizer& optimizer, double lr) {
  std::visit(Overloaded{[](NoOptimizer& /*none*/) {}, [lr](auto& chosen) { chosen.lr = lr; }},
             optimizer);
}

double rate_factor(const Schedule& schedule, std::uint64_t step) {
  if (step <= schedule.warmup_steps) {
    return static_cast<double>(step) / static_cast<double>(schedule.warmup_steps);
  }
  const std::uint64_t elapsed = step - schedule.warmup_steps - 1;
  return std::visit(
      Overloaded{
          [](const NoDecay& /*none*/) { return 1.0; },
          [&](const StepDecay& decay) { return power(decay.factor, elapsed / decay.every); },
          [&](const CosineDecay& decay) {
            if (elapsed >= decay.steps) return decay.floor;
            const double progress = static_cast<double>(elapsed) / static_cast<double>(decay.steps);
            return decay.floor + (1 - decay.floor) * (1 + cos_pi(progress)) / 2;
          },
      },
      schedule.decay);
}

kernels::Rule rule_for(const OptimizerConfig& config, std::uint64_t update, std::uint64_t step) {
  const double factor = rate_factor(config.schedule, step);
  kernels::Rule rule = std::visit(RuleMaker{factor, update}, config.optimizer);
  if (config.convention == Convention::keras)
    std::visit(KerasConvention{learning_rate(config.optimizer) * factor}, rule);
  return rule;
}

UpdateOp gradient_op(const OptimizerConfig& config, std::uint64_t update, std::uint64_t step) {
  UpdateOp op{rule_for(config, update, step)};
  if (config.clip_value > 0) op.limit = static_cast<float>(config.clip_value);
  return op;
}

int slot_count(const OptimizerConfig& config) {
  return kernels::slot_count(rule_for(config, 1, 1));
}

float first_slot_value(const Optimizer& optimizer) {
  return std::visit(
      [](const auto& chosen) {
        if constexpr (requires { chosen.initial_accumulator; }) {
          return narrow(chosen.initial_accumulator);
        }
        return 0.0F;
      },
      optimizer);
}

std::vector<float> first_row_state(const OptimizerConfig& config, std::size_t width) {
  const std::size_t slot = std::holds_alternative<RowwiseAdagrad>(config.optimizer) ? 1 : width;
  std::vector<float> state(slot, first_slot_value(config.optimizer));
  state.resize(slot * static_cast<std::size_t>(slot_count(config)));
  return state;
}

}  // namespace shardwell::store
