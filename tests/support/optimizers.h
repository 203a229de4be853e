#pragma once

#include <vector>

#include "shardwell/optimizer.h"

namespace shardwell::test {

/// Every optimizer, with and without each option that changes its arithmetic.
inline std::vector<Optimizer> every_optimizer() {
  return {
      Sgd{},
      Sgd{.lr = 0.1, .weight_decay = 0.05},
      Momentum{},
      Momentum{.dampening = 0.3, .weight_decay = 0.05},
      Momentum{.nesterov = true},
      Adam{.lr = 0.01},
      Adam{.lr = 0.01, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1},
      AdamW{.lr = 0.01, .weight_decay = 0.3},
      Adagrad{},
      Adagrad{.lr = 0.1, .lr_decay = 0.1, .weight_decay = 0.05, .initial_accumulator = 0.2},
      RmsProp{},
      RmsProp{.weight_decay = 0.05, .momentum = 0.5},
      RmsProp{.alpha = 0.9, .centered = true},
      RmsProp{.momentum = 0.5, .centered = true},
      Ftrl{},
      Ftrl{.lr = 0.5, .beta = 0.1, .l1 = 0.4, .l2 = 0.2},
  };
}

}  // namespace shardwell::test
