#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "shardwell/initializer.h"
#include "shardwell/optimizer.h"
#include "shardwell/tensor.h"

namespace shardwell::store {

inline constexpr std::size_t kMaxNameBytes = 1024;
inline constexpr std::size_t kMaxDimensions = 32;
inline constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 40U;

/// The first values come from the worker that declared the variable.
struct Supplied {};

/// An `Initializer`, with whatever depends on the shape worked out.
using InitRule = std::variant<Constant, Uniform, Normal, Supplied>;

/// How a variable is updated. All but the kind of optimizer may change while it lives.
struct Tuning {
  Optimizer optimizer;
  Schedule schedule;
  double clip_value = 0;

  friend bool operator==(const Tuning&, const Tuning&) = default;
};

/// A declaration of a variable.
struct VariableSpec {
  std::string name;
  std::vector<std::int64_t> shape;
  InitRule init;
  Tuning tuning;

  /// The number of elements.
  [[nodiscard]] std::uint64_t size() const;
};

/// Checks a caller's declaration, and throws a usage error that names the first fault.
[[nodiscard]] VariableSpec tensor_spec(std::string_view name, const Shape& shape,
                                       const TensorOptions& options);

/// Throws a usage error unless `name` can name a variable or a counter.
void check_name(std::string_view name);

/// If `declared` cannot refer to `existing`, says why, in words that follow `declared "name" `.
[[nodiscard]] std::optional<std::string> conflict(const VariableSpec& declared,
                                                  const VariableSpec& existing);

/// `[784, 10]`
[[nodiscard]] std::string describe(const std::vector<std::int64_t>& shape);

}  // namespace shardwell::store
