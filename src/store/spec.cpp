#include "store/spec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <limits>

#include "kernels/cpu/kernels.h"
#include "shardwell/error.h"
#include "store/optimizers.h"
#include "store/overloaded.h"

namespace shardwell::store {
namespace {

[[noreturn]] void refuse(const std::string& why) { throw Error(ErrorCategory::usage, why); }

void check_shape(const std::vector<std::int64_t>& shape) {
  if (shape.size() > kMaxDimensions) {
    refuse(fmt::format("{} dimensions are more than the {} allowed", shape.size(), kMaxDimensions));
  }
  std::uint64_t size = 1;
  for (const std::int64_t extent : shape) {
    if (extent <= 0) refuse(fmt::format("the shape {} has an extent below 1", describe(shape)));
    if (static_cast<std::uint64_t>(extent) > kMaxElements / size) {
      refuse(fmt::format("the shape {} has more than 2^40 elements", describe(shape)));
    }
    size *= static_cast<std::uint64_t>(extent);
  }
}

struct Fans {
  double in = 1;
  double out = 1;
};

/// Leading dimensions are a convolution's receptive field, which feeds both fans.
Fans fans_of(const VariableSpec& spec) {
  const auto size = static_cast<double>(spec.size());
  if (spec.shape.size() < 2) return {size, size};
  return {size / static_cast<double>(spec.shape.back()),
          size / static_cast<double>(spec.shape[spec.shape.size() - 2])};
}

void check_finite(double magnitude) {
  if (!(std::abs(magnitude) <= static_cast<double>(std::numeric_limits<float>::max()))) {
    refuse("its initial values would not be finite");
  }
}

InitRule checked(const Uniform& uniform) {
  check_finite(uniform.low);
  check_finite(uniform.high);
  if (uniform.low > uniform.high) refuse("the initial range has its low end above its high end");
  return uniform;
}

InitRule resolve(const Initializer& init, const VariableSpec& spec) {
  const Fans fans = fans_of(spec);
  const auto symmetric = [](double bound) { return checked({-bound, bound}); };
  return std::visit(
      Overloaded{
          [](const Constant& constant) -> InitRule {
            check_finite(constant.value);
            return constant;
          },
          [](const Uniform& uniform) { return checked(uniform); },
          [](const Normal& normal) -> InitRule {
            check_finite(std::abs(normal.mean) + 10 * normal.stddev);
            if (normal.stddev < 0) refuse("the initial stddev is negative");
            return normal;
          },
          [&](const Glorot& rule) {
            return symmetric(rule.gain * std::sqrt(6 / (fans.in + fans.out)));
          },
          [&](const He& rule) { return symmetric(rule.gain * std::sqrt(6 / fans.in)); },
          [&](const Values& supplied) -> InitRule {
            if (supplied.values.size() != spec.size()) {
              refuse(fmt::format("{} initial values do not fit the shape {}",
                                 supplied.values.size(), describe(spec.shape)));
            }
            check_finite(static_cast<double>(kernels::largest_magnitude(supplied.values.span())));
            return SuppliedValues{};
          },
      },
      init);
}

constexpr const char* kNoValuesForTables = "a table cannot start from Values. Use assign";

void check_kind(const VariableSpec& spec, const Initializer& init) {
  if (!spec.is_table) {
    if (!std::holds_alternative<RowwiseAdagrad>(spec.config.optimizer)) return;
    refuse("RowwiseAdagrad is for tables. Use Adagrad");
  }
  if (spec.size() == 0 || spec.size() > kMaxRowWidth) {
    refuse(fmt::format("a row must have 1 to {} floats, not {}", kMaxRowWidth, spec.shape.front()));
  }
  if (std::holds_alternative<Values>(init)) refuse(kNoValuesForTables);
  if (spec.config.retention.evict_after > kMaxAge) refuse("evict_after must be at most 2^30");
}

VariableSpec completed(VariableSpec spec, const Initializer& init) {
  check_name(spec.name);
  try {
    check_kind(spec, init);
    check_shape(spec.shape);
    spec.init = resolve(init, spec);
    check(spec.config);
  } catch (const Error& error) {
    refuse(fmt::format("cannot declare \"{}\": {}", spec.name, error.what()));
  }
  return spec;
}

std::string describe(const VariableSpec& spec) {
  return spec.is_table ? fmt::format("a table of width {}", spec.size())
                       : store::describe(spec.shape);
}

}  // namespace

std::uint64_t VariableSpec::size() const {
  std::uint64_t size = 1;
  for (const std::int64_t extent : shape) size *= static_cast<std::uint64_t>(extent);
  return size;
}

void check_name(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    refuse(fmt::format("a name must have 1 to {} bytes, not {}", kMaxNameBytes, name.size()));
  }
}

void check(const VariableSpec& spec) {
  if (spec.is_table && spec.shape.size() != 1) refuse("a table's rows must have one dimension");
  if (spec.storage > (spec.is_table ? Storage::bfloat16 : Storage::float32))
    refuse("it has no such storage type");
  const auto as_declared =
      Overloaded{[](SuppliedValues /*values*/) -> Initializer { return Constant{}; },
                 [](const auto& rule) -> Initializer { return rule; }};
  if (spec.is_table && std::holds_alternative<SuppliedValues>(spec.init))
    refuse(kNoValuesForTables);
  static_cast<void>(completed(spec, std::visit(as_declared, spec.init)));
}

VariableSpec tensor_spec(std::string_view name, const Shape& shape, const TensorOptions& options) {
  const OptimizerConfig config{
      options.optimizer, options.schedule, options.clip_value, {}, options.convention};
  return completed({std::string(name), shape.extents(), Constant{}, config}, options.init);
}

VariableSpec table_spec(std::string_view name, std::size_t width, const TableOptions& options) {
  if (options.initial_rows > 0 && options.admit_after > 1) {
    refuse(
        fmt::format("cannot declare \"{}\": initial or preallocated rows would never wait for "
                    "admit_after. Leave one of the two out",
                    name));
  }
  const OptimizerConfig config{options.optimizer,
                               options.schedule,
                               options.clip_value,
                               {options.admit_after, options.evict_after, options.evict_when_full},
                               options.convention};
  return completed(
      {std::string(name), Shape(width).extents(), Constant{}, config, true, options.storage},
      options.init);
}

std::optional<std::string> conflict(const VariableSpec& declared, const VariableSpec& existing) {
  if (declared.shape != existing.shape || declared.is_table != existing.is_table) {
    return fmt::format("as {}, but it exists as {}", describe(declared), describe(existing));
  }
  if (declared.config.optimizer.index() != existing.config.optimizer.index()) {
    return fmt::format("with {}, but it exists with {}", name_of(declared.config.optimizer),
                       name_of(existing.config.optimizer));
  }
  if (declared.storage != existing.storage)
    return "with another storage type than the one that it exists with";
  if (declared.is_table && slot_count(declared.config) != slot_count(existing.config)) {
    return fmt::format("with {} floats of optimizer state per parameter, but it exists with {}",
                       slot_count(declared.config), slot_count(existing.config));
  }
  return std::nullopt;
}

std::string describe(const std::vector<std::int64_t>& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace shardwell::store
