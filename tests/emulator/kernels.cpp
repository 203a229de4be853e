// Compiles the real kernels as C++.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "tests/emulator/grid.h"

// NOLINTBEGIN(*-macro-*)
#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __forceinline__
#define __shared__ static
#define __launch_bounds__(threads, blocks)
#define __grid_constant__
#define __forceinline__ inline
#define __syncthreads shardwell::emulator::meet_block
#define blockIdx shardwell::emulator::block_index
#define threadIdx shardwell::emulator::thread_index
// NOLINTEND(*-macro-*)

namespace shardwell::kernels::cuda {

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline void __stwb(float4* to, float4 value) { *to = value; }
inline void __stwb(uint2* to, uint2 value) { *to = value; }
inline unsigned atomicMax(unsigned* to, unsigned value) {
  return std::exchange(*to, std::max(*to, value));
}

}  // namespace shardwell::kernels::cuda

#include "kernels/cuda/module.cu"

namespace shardwell::kernels::cuda {

// NOLINTBEGIN(*-macro-*)
#define SHARDWELL_ENTRY(name, Arguments)     \
  emulator::Kernel{#name, sizeof(Arguments), \
                   [](const void* any) { run(*static_cast<const Arguments*>(any)); }},
// NOLINTEND(*-macro-*)
constexpr std::array kEmulated{SHARDWELL_KERNELS(SHARDWELL_ENTRY)};

}  // namespace shardwell::kernels::cuda

const shardwell::emulator::Kernel* shardwell::emulator::find_kernel(std::string_view name) {
  const auto* const found = std::ranges::find(kernels::cuda::kEmulated, name, &Kernel::name);
  return found != kernels::cuda::kEmulated.end() ? found : nullptr;
}
