#include "tests/support/sequential.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/kernels.h"
#include "store/initial_values.h"
#include "store/optimizers.h"
#include "store/tensor/blocks.h"

namespace shardwell::test {

void Sequential::declare(const store::VariableSpec& spec, const std::vector<float>& values) {
  if (spec.is_table) {
    tables_.emplace(spec.name, PlainTable(spec, seed_));
    return;
  }
  Variable variable{spec.config, values, {kernels::kMaxSlots, std::vector<float>(spec.size())}};
  if (!std::holds_alternative<store::SuppliedValues>(spec.init)) {
    variable.values.resize(spec.size());
    store::initialize(spec.init, store::stream_of(seed_, spec.name), 0, variable.values);
  }
  std::ranges::fill(variable.slots[0], store::first_slot_value(spec.config.optimizer));
  variables_.emplace(spec.name, std::move(variable));
}

void Sequential::step(const std::vector<Share>& shares) {
  ++steps_;
  double samples = 0;
  for (const Share& share : shares) samples += static_cast<double>(share.samples);
  std::map<std::string, std::vector<kernels::Source>> sources;
  for (const Share& share : shares) {
    if (share.samples == 0) continue;
    const auto weight = static_cast<float>(static_cast<double>(share.samples) / samples);
    for (const auto& [name, gradient] : share.gradients) {
      sources[name].push_back({gradient.data(), weight});
    }
    for (const auto& [name, pushes] : share.rows) tables_.at(name).add(pushes, weight);
  }

  std::map<std::string, std::vector<double>> squares_by_name;
  for (const auto& [name, table] : tables_) squares_by_name[name] = table.squares();
  for (const auto& [name, parts] : sources) {
    const std::uint64_t size = values(name).size();
    const std::uint64_t block = store::block_elements(size);
    for (std::uint64_t at = 0; at < size; at += block) {
      squares_by_name[name].push_back(kernels::squared_norm(parts, at, std::min(block, size - at)));
    }
  }
  double squares = 0;
  for (const auto& [name, parts] : squares_by_name)
    squares = std::accumulate(parts.begin(), parts.end(), squares);
  const double scale = clip_norm_ > 0 ? std::min(1.0, clip_norm_ / (std::sqrt(squares) + 1e-6)) : 1;

  for (const auto& [name, parts] : sources) {
    auto& [config, weights, slots, updates] = variables_.at(name);
    kernels::Gradient gradient{parts, static_cast<float>(scale)};
    if (config.clip_value > 0) gradient.limit = static_cast<float>(config.clip_value);
    kernels::apply(store::rule_for(config, ++updates, steps_), gradient,
                   {weights.data(), {slots[0].data(), slots[1].data(), slots[2].data()}},
                   weights.size());
  }
  for (auto& [name, table] : tables_) table.end_step(steps_, static_cast<float>(scale));
}

void Sequential::reject_step() { step({}); }

}  // namespace shardwell::test
