#include "store/tensor/gpu_shard.h"

#include <algorithm>
#include <vector>

#include "store/initial_values.h"
#include "store/optimizers.h"

namespace shardwell::store {

GpuShard::GpuShard(const VariableSpec& spec, const Placement& placement, std::size_t ps,
                   const device::Stream& stream, std::uint64_t seed)
    : layout_(placement, ps),
      widest_(placement.widest()),
      stream_(stream),
      weights_(stream.gpu().allocate(widest_ * sizeof(float))) {
  stream_.fill(device::as<float>(weights_), 0, widest_);
  reconfigure(spec.config);
  if (std::holds_alternative<SuppliedValues>(spec.init)) return;
  std::vector<float> values;  // Drawn on the host, so that they have the same bits as there.
  for (std::uint64_t chunk = 0; chunk < layout_.chunks(); ++chunk) {
    values.resize(layout_.chunk(chunk).size());
    initialize(spec.init, stream_of(seed, spec.name), layout_.chunk(chunk).begin, values);
    restore(0, layout_.chunk(chunk).begin, values);
  }
}

void GpuShard::reconfigure(const OptimizerConfig& config) {
  const std::uint64_t size = layout_.range().size();
  for (std::size_t k = 0; k < static_cast<std::size_t>(slot_count(config)); ++k) {
    if (slots_.at(k)) continue;
    slots_.at(k) = stream_.gpu().allocate(size * sizeof(float));
    stream_.fill(device::as<float>(slots_.at(k)), k == 0 ? first_slot_value(config.optimizer) : 0,
                 size);
  }
  stream_.synchronize();
}

void GpuShard::bind(float* weights) {
  weights_ = device::borrowed(weights);
  stream_.gpu().free_spares();
}

DenseImage GpuShard::image() const {
  const std::uint64_t bytes = layout_.range().size() * sizeof(float);
  DenseImage image{layout_.range(), {{weights_.get(), bytes, &stream_}}};
  for (const device::Memory& slot : slots_) {
    if (slot) image.arrays.push_back({slot.get(), bytes, &stream_});
  }
  return image;
}

void GpuShard::restore(std::size_t array, std::uint64_t element, std::span<const float> values) {
  float* const first = at(array == 0 ? weights_ : slots_.at(array - 1), element);
  if (first != nullptr) stream_.copy(first, values.data(), values.size_bytes());
  stream_.synchronize();
}

kernels::cuda::Update<kernels::Rule> GpuShard::update(std::uint64_t element,
                                                      const UpdateOp& change) const {
  kernels::cuda::Update<kernels::Rule> work{
      change.rule, change.scale, change.limit, weight(element), {}};
  std::ranges::transform(slots_, work.slots, [&](const auto& slot) { return at(slot, element); });
  if (rounded_ != nullptr) work.rounded = rounded_ + (element - layout_.range().begin);
  return work;
}

std::uint64_t GpuShard::bytes() const {
  const auto slots =
      std::ranges::count_if(slots_, [](const auto& slot) { return slot != nullptr; });
  return (1 + static_cast<std::uint64_t>(slots)) * layout_.range().size() * sizeof(float);
}

}  // namespace shardwell::store
