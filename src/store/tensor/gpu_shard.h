#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "device/launch.h"
#include "store/optimizers.h"
#include "store/shard_image.h"
#include "store/spec.h"
#include "store/tensor/blocks.h"

namespace shardwell::store {

/// One ps's part of a tensor, and the optimizer's state for it, on its GPU.
class GpuShard {
 public:
  /// Initialises the shard. This, `reconfigure` and `restore` use `stream`, and wait for it.
  GpuShard(const VariableSpec& spec, const Placement& placement, std::size_t ps,
           const device::Stream& stream, std::uint64_t seed);

  [[nodiscard]] const ShardLayout& layout() const { return layout_; }
  /// The size of the tensor's widest shard. The weights have room for that many.
  [[nodiscard]] std::uint64_t widest() const { return widest_; }

  /// Allocates the optimizer state that the new options need, and keeps what exists.
  void reconfigure(const OptimizerConfig& config);

  /// Takes the caller's memory, with the values that it has, for the weights, and frees its own.
  void bind(float* weights);
  /// Has updates write the weights to the caller's memory too, in bfloat16.
  void bind_rounded(std::uint16_t* copy) { rounded_ = copy; }

  /// These two are as for a `DenseShard`.
  [[nodiscard]] DenseImage image() const;
  void restore(std::size_t array, std::uint64_t element, std::span<const float> values);

  /// Where the weight of one of the tensor's elements lies.
  [[nodiscard]] float* weight(std::uint64_t element) const { return at(weights_, element); }

  /// Returns the kernel arguments that apply `change` from this element on.
  [[nodiscard]] kernels::cuda::Update<kernels::Rule> update(std::uint64_t element,
                                                            const UpdateOp& change) const;

  /// Values and optimizer state.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  [[nodiscard]] float* at(const device::Memory& array, std::uint64_t element) const {
    return array ? device::as<float>(array) + (element - layout_.range().begin) : nullptr;
  }

  ShardLayout layout_;
  std::uint64_t widest_;
  device::Stream stream_;
  device::Memory weights_;
  std::uint16_t* rounded_ = nullptr;
  std::array<device::Memory, kernels::kMaxSlots> slots_;
};

}  // namespace shardwell::store
