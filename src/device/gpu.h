#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "device/driver.h"

// GPU memory, streams and events.

namespace shardwell::device {

class Gpu;

/// GPU or pinned memory, not zeroed. It is reused as soon as the last pointer is dropped, so keep
/// one until all queued work on it has run.
using Memory = std::shared_ptr<std::byte>;

template <class T>
[[nodiscard]] T* as(const Memory& memory) {
  return reinterpret_cast<T*>(memory.get());
}

/// Memory that the program owns.
[[nodiscard]] inline Memory borrowed(const void* memory) {
  return {Memory(), static_cast<std::byte*>(const_cast<void*>(memory))};
}

/// A CUDA event: a point in a stream's work. A default-constructed one counts as passed.
class Fence {
 public:
  Fence() = default;

  /// Never blocks.
  [[nodiscard]] bool is_passed();

 private:
  friend class Stream;
  Gpu* gpu_ = nullptr;
  std::shared_ptr<CUevent_st> event_;
};

/// A queue of work on a GPU, ours or the caller's. It owns nothing, and no call but `synchronize`
/// and a copy from or to pageable memory blocks.
class Stream {
 public:
  Stream(Gpu& gpu, CudaStream stream) : gpu_(&gpu), stream_(stream) {}

  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] CudaStream get() const { return stream_; }

  /// The end of the work that is queued so far.
  [[nodiscard]] Fence fence() const;
  /// Later work starts after the fence.
  void wait(const Fence& fence) const;
  void synchronize() const;

  /// Either side may be on the host.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void fill(float* to, float value, std::size_t count) const;

 private:
  Gpu* gpu_;
  CudaStream stream_;
};

/// One GPU, with caching allocators for its memory and events, because to allocate or free would
/// stall it. It outlives its memory, streams and fences, which may be dropped on any thread.
class Gpu {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal), driver_(open_driver(ordinal)) {}
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] Driver& driver() const { return *driver_; }

  [[nodiscard]] Memory allocate(std::size_t bytes, Space space = Space::gpu);
  /// For sizes that change from step to step: rounds up, so that few sizes pile up.
  [[nodiscard]] Memory allocate_roughly(std::size_t bytes, Space space = Space::gpu);
  /// Gives the cached memory back to CUDA, which waits for all work on the GPU.
  void free_spares();

  [[nodiscard]] Stream make_stream(Priority priority = Priority::high);

  /// Whether anything has found GPU work unfinished since the last call. That wakes no thread, so
  /// the caller must then poll again soon.
  [[nodiscard]] bool take_awaited() { return std::exchange(is_awaited_, false); }
  void mark_awaited() { is_awaited_ = true; }

 private:
  friend class Stream;
  [[nodiscard]] std::shared_ptr<CUevent_st> take_event();

  int ordinal_;
  std::unique_ptr<Driver> driver_;
  std::vector<CudaStream> streams_;
  bool is_awaited_ = false;
  std::mutex mutex_;  // Guards the spares.
  std::map<std::pair<Space, std::size_t>, std::vector<std::byte*>> spare_memory_;
  std::vector<CudaEvent> spare_events_;
};

}  // namespace shardwell::device
