#pragma once

#include "kernels/cuda/tiles.cuh"

// The kernels of the ps and of the step's check. Built without fused multiply-add and with
// denormals flushed, they give the bits that kernels/cpu gives.

// NOLINTBEGIN(*-avoid-c-arrays)
namespace shardwell::kernels::cuda {

#define SHARDWELL_RULE __device__ __forceinline__

template <class V>
SHARDWELL_RULE V splat(float value) {
  return value;
}
SHARDWELL_RULE float choose(bool condition, float yes, float no) { return condition ? yes : no; }
SHARDWELL_RULE float square_root(float value) { return sqrtf(value); }
SHARDWELL_RULE float magnitude(float value) { return fabsf(value); }
SHARDWELL_RULE float copy_sign(float value, float sign) { return copysignf(value, sign); }

#include "kernels/rules.inc"

/// Reads each array once and writes each once. All loads are under way before the first is used.
template <class Rule>
__device__ __forceinline__ void run(const Batch<Update<Rule>>& batch) {
  const auto tile = Tile<Update<Rule>>::of_this_block(batch);
  const Update<Rule>& work = tile.task.work;
  if (work.veto != nullptr && *work.veto != 0) return;
  tile.for_each_pack([&](auto width, std::uint64_t i) {
    constexpr int kWidth = decltype(width)::value;
    Pack<kWidth> weights = load<kWidth>(work.weights, i);
    Pack<kWidth> slots[kMaxSlots];
    for (int k = 0; k < Rule::kSlots; ++k) slots[k] = load<kWidth>(work.slots[k], i);
    const Pack<kWidth> gradient = tile.template sum<kWidth>(i);

#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      float state[kMaxSlots];
      for (int k = 0; k < Rule::kSlots; ++k) state[k] = slots[k].at[lane];
      guarded_update(work.rule, work.scale, work.limit, gradient.at[lane], weights.at[lane], state);
      for (int k = 0; k < Rule::kSlots; ++k) slots[k].at[lane] = state[k];
    }

    store(work.weights, i, weights);
    if (work.rounded != nullptr) store(work.rounded, i, weights);
    for (int k = 0; k < Rule::kSlots; ++k) store(work.slots[k], i, slots[k]);
  });
}

__device__ __forceinline__ void run(const Batch<Sum>& batch) {
  const auto tile = Tile<Sum>::of_this_block(batch);
  tile.for_each_pack([&](auto width, std::uint64_t i) {
    store(tile.task.work.out, i, tile.sum<decltype(width)::value>(i));
  });
}

__device__ __forceinline__ void run(const Batch<ToBFloat16>& batch) {
  const auto tile = Tile<ToBFloat16>::of_this_block(batch);
  tile.for_each_pack([&](auto width, std::uint64_t i) {
    store(tile.task.work.out, i, load<decltype(width)::value>(tile.sources[0], i));
  });
}

template <class Unit>
__device__ __forceinline__ void copy_rows(const Tile<CopyRows>& tile) {
  const CopyRows& work = tile.task.work;
  for (auto i = tile.begin + sizeof(Unit) * threadIdx.x; i < tile.end;
       i += sizeof(Unit) * kThreads) {
    const std::uint64_t row = static_cast<std::uint32_t>(i) / work.row_bytes;
    const std::uint64_t column = i - row * work.row_bytes;
    const char* const from =
        static_cast<const char*>(tile.sources[0].data) + row * work.source_pitch;
    char* const to = static_cast<char*>(work.out) + row * work.out_pitch;
    *reinterpret_cast<Unit*>(to + column) = *reinterpret_cast<const Unit*>(from + column);
  }
}

__device__ __forceinline__ void run(const Batch<CopyRows>& batch) {
  const auto tile = Tile<CopyRows>::of_this_block(batch);
  tile.task.is_aligned ? copy_rows<uint4>(tile) : copy_rows<char>(tile);
}

// Without their sign, floats order as their bit patterns do, with NaN above infinity. A sound
// gradient never reaches the atomic, so no reduction is needed to spare it.
__device__ __forceinline__ void run(const Batch<Peak>& batch) {
  const auto tile = Tile<Peak>::of_this_block(batch);
  std::uint32_t peak = 0;
  tile.for_each_pack([&](auto width, std::uint64_t i) {
    for (const float value : load<decltype(width)::value>(tile.sources[0], i).at) {
      const std::uint32_t bits = __float_as_uint(value) & 0x7FFFFFFFU;
      peak = bits > peak ? bits : peak;
    }
  });
  const Peak& work = tile.task.work;
  if (peak <= __float_as_uint(work.limit) || atomicMax(work.out, peak) != 0) return;
  for (std::uint32_t i = 0; i < work.veto_count; ++i) work.vetoes[i] = 1;
}

// The order of kernels::squared_norm: sixteen float sums for each run, and then a double for all.
__device__ __forceinline__ void run(const Batch<Norms>& batch) {
  constexpr std::uint64_t kSums = 16;
  constexpr std::uint64_t kRun = 1024;
  __shared__ float sums[Norms::kLargestTile / kRun * kSums];

  const auto tile = Tile<Norms>::of_this_block(batch);
  const std::uint64_t count = (tile.end - tile.begin + kRun - 1) / kRun * kSums;
  for (std::uint64_t sum = threadIdx.x; sum < count; sum += kThreads) {
    const std::uint64_t start = tile.begin + sum / kSums * kRun;
    const std::uint64_t stop = tile.end - start > kRun ? start + kRun : tile.end;
    float squares = 0;
    for (std::uint64_t i = start + sum % kSums; i < stop; i += kSums) {
      const float value = tile.sum<1>(i).at[0];
      squares += value * value;
    }
    sums[sum] = squares;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  double total = 0;
  for (std::uint64_t sum = 0; sum < count; ++sum) total += static_cast<double>(sums[sum]);
  tile.task.work.out[tile.index] = total;
}

}  // namespace shardwell::kernels::cuda
// NOLINTEND(*-avoid-c-arrays)
