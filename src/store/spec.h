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
#include "shardwell/table.h"
#include "shardwell/tensor.h"

// The declaration of a variable, and its validation.

namespace shardwell::store {

inline constexpr std::size_t kMaxNameBytes = 1024;
inline constexpr std::size_t kMaxDimensions = 32;
inline constexpr std::uint64_t kMaxElements = std::uint64_t{1} << 40U;
inline constexpr std::size_t kMaxRowWidth = std::size_t{1} << 16U;
inline constexpr std::uint32_t kMaxAge = std::uint32_t{1} << 30U;

/// The first values come from the worker that declared the variable.
struct SuppliedValues {};

/// An `Initializer`, with whatever depends on the shape worked out.
using InitRule = std::variant<Constant, Uniform, Normal, SuppliedValues>;

/// Which ids of a table have rows. `TableOptions` explains the fields.
struct RetentionPolicy {
  std::uint32_t admit_after = 1;
  std::uint32_t evict_after = 0;
  bool evict_when_full = false;

  [[nodiscard]] bool evicts() const { return evict_after > 0 || evict_when_full; }
  friend bool operator==(const RetentionPolicy&, const RetentionPolicy&) = default;
};

/// How a variable is updated. All but the kind of optimizer may change while it lives.
struct OptimizerConfig {
  Optimizer optimizer;
  Schedule schedule;
  double clip_value = 0;
  RetentionPolicy retention{};
  Convention convention = Convention::pytorch;

  friend bool operator==(const OptimizerConfig&, const OptimizerConfig&) = default;
};

/// A declaration of a variable.
struct VariableSpec {
  std::string name;
  std::vector<std::int64_t> shape;
  InitRule init;
  OptimizerConfig config;
  bool is_table = false;  ///< Then the shape is that of a row.
  Storage storage = Storage::float32;

  /// The number of elements.
  [[nodiscard]] std::uint64_t size() const;
};

/// Checks a caller's declaration, and throws a usage error that names the first fault.
[[nodiscard]] VariableSpec tensor_spec(std::string_view name, const Shape& shape,
                                       const TensorOptions& options);
[[nodiscard]] VariableSpec table_spec(std::string_view name, std::size_t width,
                                      const TableOptions& options);

/// Throws a usage error unless a caller could have declared this.
void check(const VariableSpec& spec);

/// Throws a usage error unless `name` can name a variable or a counter.
void check_name(std::string_view name);

/// If `declared` cannot refer to `existing`, says why, in words that follow `declared "name" `.
[[nodiscard]] std::optional<std::string> conflict(const VariableSpec& declared,
                                                  const VariableSpec& existing);

/// `[784, 10]`
[[nodiscard]] std::string describe(const std::vector<std::int64_t>& shape);

}  // namespace shardwell::store
