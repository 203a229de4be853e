#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace shardwell::emulator {

struct Kernel {
  std::string_view name;
  std::size_t argument_bytes;
  void (*run)(const void* arguments);
};

/// One of kernels/cuda/module.cu, or null.
[[nodiscard]] const Kernel* find_kernel(std::string_view name);

/// Runs every thread of every block.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread);

/// What the running thread sees as `blockIdx` and `threadIdx`.
struct Index {
  unsigned x = 0;
};
inline Index block_index;
inline Index thread_index;

/// `__syncthreads`
void meet_block();

}  // namespace shardwell::emulator
