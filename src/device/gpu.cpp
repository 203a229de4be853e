#include "device/gpu.h"

#include <algorithm>
#include <bit>

namespace shardwell::device {

bool Fence::is_passed() {
  if (event_ && gpu_->driver().has_happened(event_.get())) event_.reset();
  if (event_) gpu_->mark_awaited();
  return !event_;
}

Fence Stream::fence() const {
  Fence fence;
  fence.gpu_ = gpu_;
  fence.event_ = gpu_->take_event();
  gpu_->driver().record(stream_, fence.event_.get());
  return fence;
}

// A wait goes by the record that came before it, so the event may be used again at once.
void Stream::wait(const Fence& fence) const {
  if (fence.event_) gpu_->driver().wait(stream_, fence.event_.get());
}

void Stream::synchronize() const { gpu_->driver().synchronize(stream_); }

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) gpu_->driver().copy(stream_, to, from, bytes);
}

void Stream::fill(float* to, float value, std::size_t count) const {
  if (count > 0) gpu_->driver().fill(stream_, to, std::bit_cast<std::uint32_t>(value), count);
}

Gpu::~Gpu() {
  free_spares();
  for (CudaEvent event : spare_events_) driver_->destroy(event);
  for (CudaStream stream : streams_) driver_->destroy(stream);
}

Memory Gpu::allocate(std::size_t bytes, Space space) {
  bytes = std::max<std::size_t>(bytes, 1);
  std::unique_lock lock(mutex_);
  std::vector<std::byte*>& spares = spare_memory_[{space, bytes}];
  if (spares.empty()) spares.push_back(driver_->allocate(space, bytes));
  std::byte* const memory = spares.back();
  spares.pop_back();
  lock.unlock();
  return {memory, [this, &spares](std::byte* unused) {
            const std::scoped_lock giving_back(mutex_);
            spares.push_back(unused);
          }};
}

Memory Gpu::allocate_roughly(std::size_t bytes, Space space) {
  return allocate(std::bit_ceil(bytes), space);
}

void Gpu::free_spares() {
  const std::scoped_lock lock(mutex_);
  for (auto& [kind, spares] : spare_memory_) {
    for (std::byte* memory : std::exchange(spares, {})) driver_->free(kind.first, memory);
  }
}

Stream Gpu::make_stream(Priority priority) {
  return {*this, streams_.emplace_back(driver_->make_stream(priority))};
}

std::shared_ptr<CUevent_st> Gpu::take_event() {
  std::unique_lock lock(mutex_);
  if (spare_events_.empty()) spare_events_.push_back(driver_->make_event());
  CudaEvent event = spare_events_.back();
  spare_events_.pop_back();
  lock.unlock();
  return {event, [this](CudaEvent unused) {
            const std::scoped_lock giving_back(mutex_);
            spare_events_.push_back(unused);
          }};
}

}  // namespace shardwell::device
