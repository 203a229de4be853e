#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/arguments.h"
#include "kernels/summation.h"

// How a block finds its tile of a batch, and reads and writes it.

// NOLINTBEGIN(*-avoid-c-arrays)
namespace shardwell::kernels::cuda {

/// Neighbours that one instruction loads or stores.
template <int Width, class T = float>
struct alignas(Width * sizeof(T)) Pack {
  T at[Width];
};

template <int Width, class T>
__device__ __forceinline__ Pack<Width, T> load(const T* values, std::uint64_t i) {
  return *reinterpret_cast<const Pack<Width, T>*>(values + i);
}

__device__ __forceinline__ void store(float* values, std::uint64_t i, Pack<1> pack) {
  values[i] = pack.at[0];
}

// nvcc splits the assignment of a whole pack into four stores.
__device__ __forceinline__ void store(float* values, std::uint64_t i, Pack<4> pack) {
  __stwb(reinterpret_cast<float4*>(values + i),
         float4{pack.at[0], pack.at[1], pack.at[2], pack.at[3]});
}

__device__ __forceinline__ std::uint16_t bfloat16_bits(float value) {
  return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
}

__device__ __forceinline__ void store(std::uint16_t* bfloat16s, std::uint64_t i, Pack<1> pack) {
  bfloat16s[i] = bfloat16_bits(pack.at[0]);
}

__device__ __forceinline__ void store(std::uint16_t* bfloat16s, std::uint64_t i, Pack<4> pack) {
  const auto pair = [&](int lane) {
    return bfloat16_bits(pack.at[lane]) | (unsigned{bfloat16_bits(pack.at[lane + 1])} << 16U);
  };
  __stwb(reinterpret_cast<uint2*>(bfloat16s + i), uint2{pair(0), pair(2)});
}

template <int Width>
__device__ __forceinline__ void store(const Destination& to, std::uint64_t i, Pack<Width> pack) {
  if (to.format == Format::float32) return store(static_cast<float*>(to.data), i, pack);
  store(static_cast<std::uint16_t*>(to.data), i, pack);
}

template <int Width>
__device__ __forceinline__ Pack<Width> load(const Source& source, std::uint64_t i) {
  if (source.format == Format::float32)
    return load<Width>(static_cast<const float*>(source.data), i);
  const auto narrow = load<Width>(static_cast<const std::uint16_t*>(source.data), i);
  Pack<Width> wide{};
  for (int lane = 0; lane < Width; ++lane) {
    wide.at[lane] = source.format == Format::float16
                        ? __half2float(__half_raw{narrow.at[lane]})
                        : __uint_as_float(std::uint32_t{narrow.at[lane]} << 16U);
  }
  return wide;
}

template <int Width>
__device__ __forceinline__ void add(Pack<Width>& total, const Pack<Width>& term) {
  for (int lane = 0; lane < Width; ++lane) total.at[lane] += term.at[lane];
}

/// The elements [begin, end) of one task.
template <class Work>
struct Tile {
  __device__ __forceinline__ static Tile of_this_block(const Batch<Work>& batch) {
    std::uint32_t low = 0;
    for (std::uint32_t high = batch.size; high - low > 1;) {
      const std::uint32_t middle = (low + high) / 2;
      if (batch.first_tiles[middle] <= blockIdx.x) {
        low = middle;
      } else {
        high = middle;
      }
    }
    const Task<Work>& task = batch.tasks[low];
    const std::uint32_t index = blockIdx.x - batch.first_tiles[low];
    const std::uint64_t begin = std::uint64_t{index} * task.tile;
    const std::uint64_t end = task.count - begin > task.tile ? begin + task.tile : task.count;
    return {task, &batch.sources[task.first_source], index, begin, end};
  }

  /// The weighted sum of the sources, in the order of summation.h.
  template <int Width>
  [[nodiscard]] __device__ __forceinline__ Pack<Width> sum(std::uint64_t i) const {
    constexpr int kGroup = kGroupSize;
    Pack<Width> total{};
    for (float& value : total.at) value = -0.0F;  // Adding it keeps even the sign of a zero.
    for (int group = 0; group < task.sources; group += kGroup)
      add(total, subtree<Width, kGroup>(group, i));
    return total;
  }

  template <int Width, int Size>
  [[nodiscard]] __device__ __forceinline__ Pack<Width> subtree(int first, std::uint64_t i) const {
    if constexpr (Size == 1) {
      Pack<Width> term = load<Width>(sources[first], i);
      for (float& value : term.at) value = sources[first].weight * value;
      return term;
    } else {
      Pack<Width> total = subtree<Width, Size / 2>(first, i);
      const int middle = first + Size / 2;
      if (middle < task.sources) add(total, subtree<Width, Size / 2>(middle, i));
      return total;
    }
  }

  /// Calls `body(width, i)` for this thread's packs. A warp's lie side by side.
  template <class Body>
  __device__ __forceinline__ void for_each_pack(Body body) const {
    constexpr std::uint64_t kWide = kVectorElements;
    const std::uint64_t wide_end = task.is_aligned ? end - (end - begin) % kWide : begin;
    for (std::uint64_t i = begin + kWide * threadIdx.x; i < wide_end; i += kWide * kThreads) {
      body(std::integral_constant<int, kVectorElements>(), i);
    }
    for (std::uint64_t i = wide_end + threadIdx.x; i < end; i += kThreads) {
      body(std::integral_constant<int, 1>(), i);
    }
  }

  const Task<Work>& task;
  const Source* sources;
  std::uint32_t index;
  std::uint64_t begin;
  std::uint64_t end;
};

}  // namespace shardwell::kernels::cuda
// NOLINTEND(*-avoid-c-arrays)
