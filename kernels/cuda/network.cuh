#pragma once

#include "kernels/cuda/tiles.cuh"

// All that the built-in models compute but their matrix products.

namespace shardwell::kernels::cuda {

__device__ __forceinline__ std::uint64_t thread_number() {
  return std::uint64_t{blockIdx.x} * kThreads + threadIdx.x;
}

/// Calls `body(width, i)` for this thread's vector of `count` elements or, if that is the last and
/// is not whole, for each of its elements.
template <class Body>
__device__ __forceinline__ void for_own_vector(std::uint64_t count, Body body) {
  const std::uint64_t first = thread_number() * kVectorElements;
  if (first + kVectorElements <= count)
    return body(std::integral_constant<int, kVectorElements>(), first);
  for (std::uint64_t i = first; i < count; ++i) body(std::integral_constant<int, 1>(), i);
}

__device__ __forceinline__ void run(const Activate& work) {
  for_own_vector(work.rows * work.columns, [&](auto width, std::uint64_t i) {
    auto values = load<decltype(width)::value>(work.sums, i);
    std::uint64_t row = i / work.columns;
    std::uint64_t unit = i - row * work.columns;
#pragma unroll
    for (float& value : values.at) {
      value += work.bias[unit];
      if (work.is_hidden && value < 0) value = 0;
      if (work.mask.drops_any()) value *= work.mask.factor(work.mask.word(row, unit), unit);
      if (++unit < work.columns) continue;
      unit = 0;
      ++row;
    }
    store(work.units, i, values);
  });
}

__device__ __forceinline__ void run(const Gate& work) {
  for_own_vector(work.count, [&](auto width, std::uint64_t i) {
    constexpr int kWidth = decltype(width)::value;
    Pack<kWidth> values = load<kWidth>(work.sums, i);
    const Pack<kWidth> units = load<kWidth>(work.units, i);
    for (int lane = 0; lane < kWidth; ++lane)
      values.at[lane] *= units.at[lane] > 0 ? work.scale : 0.0F;
    store(work.delta, i, values);
  });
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
    return bags.ends != nullptr ? bags.ends[(any + 1) * bags.fields - 1] : (any + 1) * bags.fields;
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
