#pragma once

#include <variant>

#include "shardwell/buffer.h"

// A random rule gives each element a value that depends on `Options::seed`, the variable's name
// and the element's position (in a table, also the id) alone, so it is the same in every layout and
// on every CPU.

namespace shardwell {

/// Every element is `value`.
struct Constant {
  double value = 0;
};

/// Uniform between `low` and `high`.
struct Uniform {
  double low = -0.05;
  double high = 0.05;
};

/// Gaussian.
struct Normal {
  double mean = 0;
  double stddev = 1;
};

/// Uniform within `gain * sqrt(6 / (fan_in + fan_out))` of zero, for a shape `[..., in, out]`.
struct Glorot {
  double gain = 1;
};

/// Uniform within `gain * sqrt(6 / fan_in)` of zero, for a shape `[..., in, out]`. Suits ReLU.
struct He {
  double gain = 1;
};

/// The caller's own values, borrowed until the declaration returns. Worker 0's win.
struct Values {
  Buffer<const float> values{};
};

/// How a variable gets its first values. The default is zeros. Later releases append more.
using Initializer = std::variant<Constant, Uniform, Normal, Glorot, He, Values>;

}  // namespace shardwell
