#include "store/tensor/dense_shard.h"

#include <algorithm>
#include <utility>

#include "store/initial_values.h"
#include "store/optimizers.h"
#include "store/tensor/seqlock.h"

namespace shardwell::store {
namespace {

constexpr std::uint64_t kSmallTask = 4096;

}  // namespace

DenseShard::DenseShard(const VariableSpec& spec, const ShardLayout& layout, std::byte* memory,
                       std::uint64_t seed, bool is_shared)
    : layout_(layout), memory_(memory) {
  if (is_shared && layout.range().size() >= kSmallTask) tuner_.emplace();
  reconfigure(spec.config);
  std::ranges::fill(slots_[0].as<float>(), first_slot_value(spec.config.optimizer));
  initialize(spec.init, stream_of(seed, spec.name), layout.range().begin,
             values_in(layout.range()));
}

void DenseShard::reconfigure(const OptimizerConfig& config) {
  for (PageBuffer& slot : std::span(slots_).first(static_cast<std::size_t>(slot_count(config)))) {
    if (slot.size() == 0) slot = PageBuffer(layout_.range().size() * sizeof(float));
  }
}

void DenseShard::update(std::uint64_t chunk, std::span<const kernels::Source> sources,
                        const UpdateOp& change, TaskRunner& threads) {
  // A task ends with a wait for its non-temporal stores.
  const std::uint64_t task_size = threads.is_parallel() ? kSmallTask : kChunkElements;
  const ElementRange range = layout_.chunk(chunk);
  kernels::Parameters parameters = parameters_in(range);
  parameters.bypasses_cache = tuner_ && tuner_->bypasses_cache();
  auto& version = *reinterpret_cast<SeqlockVersion*>(memory_ + ShardLayout::version_offset(chunk));
  const auto apply = [&](std::uint64_t task) {
    const std::uint64_t first = task * task_size;
    kernels::apply(change.rule, {sources, change.scale, change.limit}, parameters,
                   std::min(task_size, range.size() - first), first);
  };
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = tuner_ ? Clock::now() : Clock::time_point();
  write_versioned(version,
                  [&] { threads.run(divide_up(range.size(), task_size), std::cref(apply)); });
  if (!tuner_) return;
  update_time_ += Clock::now() - start;
  if (chunk + 1 == layout_.chunks()) tuner_->record(std::exchange(update_time_, {}));
}

void DenseShard::preview(std::uint64_t chunk, std::span<const kernels::Source> sources,
                         const UpdateOp& change, std::span<float> out) const {
  kernels::preview(change.rule, {sources, change.scale, change.limit},
                   parameters_in(layout_.chunk(chunk)), out);
}

kernels::Parameters DenseShard::parameters_in(ElementRange range) const {
  kernels::Parameters parameters{.weights = values_in(range).data()};
  for (std::size_t k = 0; k < slots_.size() && slots_.at(k).size() != 0; ++k)
    parameters.slots.at(k) = &slots_.at(k).as<float>()[range.begin - layout_.range().begin];
  return parameters;
}

std::span<const float> DenseShard::values(std::uint64_t chunk) const {
  return values_in(layout_.chunk(chunk));
}

DenseImage DenseShard::image() const {
  const auto weights = std::as_bytes(values_in(layout_.range()));
  DenseImage image{layout_.range(), {{weights.data(), weights.size()}}};
  for (const PageBuffer& slot : slots_) {
    if (slot.size() > 0) image.arrays.push_back({slot.data(), slot.size()});
  }
  return image;
}

void DenseShard::restore(std::size_t array, std::uint64_t element, std::span<const float> values) {
  const std::span<float> all =
      array == 0 ? values_in(layout_.range()) : slots_.at(array - 1).as<float>();
  if (!all.empty()) std::ranges::copy(values, &all[element - layout_.range().begin]);
}

std::uint64_t DenseShard::bytes() const {
  std::uint64_t total = layout_.range().size() * sizeof(float);
  for (const PageBuffer& slot : slots_) total += slot.size();
  return total;
}

std::span<float> DenseShard::values_in(ElementRange range) const {
  return {reinterpret_cast<float*>(memory_ + layout_.value_offset(range.begin)), range.size()};
}

}  // namespace shardwell::store
