#pragma once

#include <limits>

#include "kernels/rules.h"

namespace shardwell::store {

/// How a step applies pushed values to a variable: it scales them, clamps them, and runs a rule.
struct UpdateOp {
  kernels::Rule rule;
  float scale = 1;
  float limit = std::numeric_limits<float>::infinity();
};

}  // namespace shardwell::store
