#include "tests/support/plain_table.h"

#include <utility>

#include "store/initial_values.h"
#include "store/optimizers.h"
#include "store/table/row_merger.h"

namespace shardwell::test {

void PlainTable::Entry::add(const float* row, std::size_t width, float weight,
                            std::uint64_t count) {
  values.resize(width);
  for (std::size_t i = 0; i < width; ++i) values[i] += weight * row[i];
  occurrences += count;
}

void PlainTable::add(const std::vector<Push>& pushes, float weight) {
  const std::size_t width = spec_.size();
  Entries worker;
  for (const auto& [ids, gradients] : pushes) {
    Entries call;
    for (std::size_t i = 0; i < ids.size(); ++i)
      call[ids[i]].add(&gradients[i * width], width, 1, 1);
    for (const auto& [id, sum] : call) worker[id].add(sum.values.data(), width, 1, sum.occurrences);
  }
  for (const auto& [id, sum] : worker)
    pushed_[id].add(sum.values.data(), width, weight, sum.occurrences);
  is_pushed_ = true;
}

std::vector<double> PlainTable::squares() const {
  std::vector<double> bins(store::kNormBins);
  for (const auto& [id, sum] : pushed_)
    store::add_squared_norms({{&id, 1}, {}, sum.values}, spec_.size(), bins);
  return bins;
}

void PlainTable::end_step(std::uint64_t step, float scale) {
  const store::OptimizerConfig& config = spec_.config;
  if (std::exchange(is_pushed_, false)) ++updates_;
  for (const auto& [id, sum] : std::exchange(pushed_, {})) {
    if (!rows_.contains(id)) {
      candidates_[id].step = step;
      if ((candidates_[id].occurrences += sum.occurrences) < config.retention.admit_after) continue;
      candidates_.erase(id);
      rows_[id].values = first_values(id);
      for (const float state : store::first_row_state(config, spec_.size()))
        rows_[id].values.push_back(state);
    }
    rows_[id].step = step;
    const kernels::RowUpdate update{rows_[id].values.data(), sum.values.data()};
    kernels::apply_rows(
        store::rule_for(config, updates_, step),
        std::holds_alternative<RowwiseAdagrad>(config.optimizer), scale,
        config.clip_value > 0 ? static_cast<float>(config.clip_value) : store::UpdateOp{}.limit,
        {&update, 1}, spec_.size());
  }
  const auto is_old = [&](const auto& entry) {
    return step - entry.second.step == config.retention.evict_after;
  };
  if (config.retention.evict_after == 0) return;
  std::erase_if(rows_, is_old);
  std::erase_if(candidates_, is_old);
}

std::vector<float> PlainTable::pull(const std::vector<std::uint64_t>& ids) const {
  std::vector<float> all;
  for (const std::uint64_t id : ids) {
    std::vector<float> row;
    if (spec_.config.retention.admit_after <= 1) row = first_values(id);
    if (rows_.contains(id)) row = rows_.at(id).values;
    row.resize(spec_.size());
    all.insert(all.end(), row.begin(), row.end());
  }
  return all;
}

std::vector<float> PlainTable::first_values(std::uint64_t id) const {
  std::vector<float> row(spec_.size());
  store::initialize(spec_.init, store::stream_of(store::stream_of(seed_, spec_.name), row_key(id)),
                    0, row);
  return row;
}

}  // namespace shardwell::test
