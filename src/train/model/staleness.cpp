#include "train/model/staleness.h"

#include <cmath>
#include <utility>

namespace shardwell::train {

Optimizer spread_over(const OptimizerChoice& choice, int commits) {
  return std::visit(
      [&](auto optimizer) -> Optimizer {
        if constexpr (requires { optimizer.lr; }) {
          if (!choice.lr_is_given) optimizer.lr /= std::sqrt(commits);
        }
        if constexpr (requires { optimizer.beta1; }) {
          if (!choice.momentum_is_given) optimizer.beta1 = std::pow(optimizer.beta1, 1.0 / commits);
        }
        return optimizer;
      },
      choice.optimizer);
}

bool is_predictable(const Optimizer& optimizer) {
  return std::visit(
      [](const auto& chosen) {
        if constexpr (requires { chosen.beta1; }) return chosen.beta1 >= 0.9;
        return false;
      },
      optimizer);
}

std::span<const float> WeightPrediction::advance(std::span<const float> pulled) {
  if (last_.empty()) last_.assign(pulled.begin(), pulled.end());
  ahead_.resize(pulled.size());
  for (std::size_t i = 0; i < pulled.size(); ++i) {
    ahead_[i] = pulled[i] + kIntervals * (pulled[i] - std::exchange(last_[i], pulled[i]));
  }
  return ahead_;
}

}  // namespace shardwell::train
