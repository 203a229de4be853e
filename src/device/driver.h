#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "shardwell/buffer.h"

struct CUevent_st;

// The part of the CUDA driver API that shardwell uses. The driver is loaded at run time, so a node
// without a GPU pays nothing, and a build without the toolkit lacks only one file.

namespace shardwell::device {

using CudaEvent = CUevent_st*;

struct GpuInfo {
  int ordinal = 0;  ///< As `cudaSetDevice` takes it in this process.
  std::string uuid;
  std::string card;  ///< Its PCI address, which MIG instances of one card share.
};

/// The GPUs that this process may use: those that CUDA shows it or, if the program has already made
/// one current on this thread, that one. Never empty: throws a device error that says why not.
[[nodiscard]] std::vector<GpuInfo> find_gpus();

enum class Space : std::uint8_t { gpu, pinned_host };
enum class Priority : std::uint8_t { high, low };

/// One GPU's primary context, with our kernels loaded. Calls work on any thread, leave its current
/// context as it was, and throw device errors.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// Makes this thread's own CUDA calls go to this GPU, until the driver is destroyed.
  virtual void make_current() = 0;
  /// For calls of other CUDA libraries.
  virtual void with_context(const std::function<void()>& calls) const = 0;

  /// Throws a storage error if there is no room.
  [[nodiscard]] virtual std::byte* allocate(Space space, std::size_t bytes) const = 0;
  virtual void free(Space space, std::byte* memory) const noexcept = 0;
  /// Whether CUDA knows the address as one that this GPU's kernels can use.
  [[nodiscard]] virtual bool can_reach(const void* address) const = 0;

  /// A stream that does not wait for the default stream.
  [[nodiscard]] virtual CudaStream make_stream(Priority priority) const = 0;
  virtual void destroy(CudaStream stream) const noexcept = 0;
  virtual void synchronize(CudaStream stream) const = 0;

  [[nodiscard]] virtual CudaEvent make_event() const = 0;
  virtual void destroy(CudaEvent event) const noexcept = 0;
  [[nodiscard]] virtual bool has_happened(CudaEvent event) const = 0;

  // These queue work on a stream.
  virtual void record(CudaStream stream, CudaEvent event) const = 0;
  virtual void wait(CudaStream stream, CudaEvent event) const = 0;
  virtual void copy(CudaStream stream, void* to, const void* from, std::size_t bytes) const = 0;
  virtual void fill(CudaStream stream, void* to, std::uint32_t word, std::size_t count) const = 0;
  /// `kernel` is a place in SHARDWELL_KERNELS.
  virtual void launch(CudaStream stream, std::size_t kernel, std::uint32_t blocks,
                      const void* arguments) const = 0;
};

[[nodiscard]] std::unique_ptr<Driver> open_driver(int ordinal);

}  // namespace shardwell::device
