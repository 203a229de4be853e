// The one module that the library embeds and hands to the driver.

#include "kernels/cuda/network.cuh"
#include "kernels/cuda/tensors.cuh"

namespace shardwell::kernels::cuda {

// A grid constant is read where it lies. Any other argument that is indexed at run time would first
// be copied to each thread's stack. Without the second bound, nvcc 12 spills to fit more blocks.
// NOLINTBEGIN(*-macro-*)
#define SHARDWELL_DEFINE(name, Arguments)                   \
  extern "C" __global__ void __launch_bounds__(kThreads, 2) \
      name(const __grid_constant__ Arguments arguments) {   \
    run(arguments);                                         \
  }
// NOLINTEND(*-macro-*)

SHARDWELL_KERNELS(SHARDWELL_DEFINE)

}  // namespace shardwell::kernels::cuda
