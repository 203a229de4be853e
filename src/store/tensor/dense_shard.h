#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/cpu/kernels.h"
#include "store/optimizers.h"
#include "store/page_buffer.h"
#include "store/shard_image.h"
#include "store/spec.h"
#include "store/task_runner.h"
#include "store/tensor/blocks.h"
#include "store/tensor/store_tuner.h"

namespace shardwell::store {

/// One ps's part of a tensor, and the optimizer's state for it.
class DenseShard {
 public:
  /// Initialises the shard. `memory` has `layout.bytes()` zeroed bytes, and outlives the shard.
  /// `is_shared` says that other processes read it.
  DenseShard(const VariableSpec& spec, const ShardLayout& layout, std::byte* memory,
             std::uint64_t seed, bool is_shared = false);

  [[nodiscard]] const ShardLayout& layout() const { return layout_; }

  /// Allocates the optimizer state that the new options need, and keeps what exists.
  void reconfigure(const OptimizerConfig& config);

  /// Updates one chunk. The sources point at that chunk's first element.
  void update(std::uint64_t chunk, std::span<const kernels::Source> sources, const UpdateOp& change,
              TaskRunner& threads);

  /// Writes the weights that `update` would give the chunk to `out`, and changes nothing.
  void preview(std::uint64_t chunk, std::span<const kernels::Source> sources,
               const UpdateOp& change, std::span<float> out) const;

  [[nodiscard]] std::span<const float> values(std::uint64_t chunk) const;

  [[nodiscard]] DenseImage image() const;
  /// Replaces weights (array 0) or a slot of state from this element on. State that the optimizer
  /// no longer keeps is dropped.
  void restore(std::size_t array, std::uint64_t element, std::span<const float> values);

  /// Values and optimizer state.
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  [[nodiscard]] kernels::Parameters parameters_in(ElementRange range) const;
  [[nodiscard]] std::span<float> values_in(ElementRange range) const;

  ShardLayout layout_;
  std::byte* memory_;
  std::optional<StoreTuner> tuner_;     // Unset if ordinary stores are surely best.
  StoreTuner::Duration update_time_{};  // Of the chunks so far.
  std::array<PageBuffer, kernels::kMaxSlots> slots_;
};

}  // namespace shardwell::store
