#pragma once

#include "kernels/cuda/arguments.h"

// All that the built-in models compute but their matrix products.

namespace shardwell::kernels::cuda {

__device__ __forceinline__ std::uint64_t thread_number() {
  return std::uint64_t{blockIdx.x} * kThreads + threadIdx.x;
}

__device__ __forceinline__ void run(const Activate& work) {
  const std::uint64_t i = thread_number();
  if (i >= work.rows * work.columns) return;
  const std::uint64_t unit = i % work.columns;
  float value = work.units[i] + work.bias[unit];
  if (work.is_hidden && value < 0) value = 0;
  if (work.mask.drops_any())
    value *= work.mask.factor(work.mask.word(i / work.columns, unit), unit);
  work.units[i] = value;
}

__device__ __forceinline__ void run(const Gate& work) {
  const std::uint64_t i = thread_number();
  if (i < work.count) work.delta[i] *= work.units[i] > 0 ? work.scale : 0.0F;
}

__device__ __forceinline__ void run(const Scoring& work) {
  if (thread_number() < work.samples) work.score(thread_number());
}

/// Calls `visit(sum, element, weight)` for this thread's column of each row in its sample's bag.
template <class Visit>
__device__ __forceinline__ void for_each_row(const Bags& bags, Visit visit) {
  const std::uint64_t i = thread_number();
  const std::uint64_t sample = i / bags.width;
  if (sample >= bags.samples) return;
  const auto end_of = [&](std::uint64_t any) {
    return bags.ends != nullptr ? bags.ends[any] : (any + 1) * bags.fields;
  };
  for (std::uint64_t row = sample > 0 ? end_of(sample - 1) : 0; row < end_of(sample); ++row) {
    visit(bags.sums[i], bags.rows[row * bags.width + i % bags.width],
          bags.ends != nullptr ? bags.weights[row] : 1.0F);
  }
}

__device__ __forceinline__ void run(const AddRows& work) {
  for_each_row(work.bags, [](float& sum, float element, float weight) { sum += weight * element; });
}

__device__ __forceinline__ void run(const SpreadRows& work) {
  for_each_row(work.bags, [](float sum, float& element, float weight) { element = weight * sum; });
}

__device__ __forceinline__ void run(const Extrapolate& work) {
  const std::uint64_t i = thread_number();
  if (i >= work.count) return;
  const float now = work.now[i];
  work.ahead[i] = now + work.intervals * (now - work.last[i]);
  work.last[i] = now;
}

}  // namespace shardwell::kernels::cuda
