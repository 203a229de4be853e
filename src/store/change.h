#pragma once

#include <limits>

#include "kernels/rules.h"

namespace shardwell::store {

/// What a step does with the values pushed to a variable: scales them, clamps them, applies a rule.
struct Change {
  kernels::Rule rule;
  float scale = 1;
  float limit = std::numeric_limits<float>::infinity();
};

}  // namespace shardwell::store
