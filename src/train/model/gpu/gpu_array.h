#pragma once

#include <cstddef>
#include <span>

#include "device/gpu.h"

namespace shardwell::train {

/// Memory on a GPU that is used again from batch to batch.
template <class T>
class GpuArray {
 public:
  [[nodiscard]] T* data() const { return device::as<T>(memory_); }

  /// Makes room, and loses the content if there was too little. No queued work may use it then.
  std::span<T> resize(const device::Stream& stream, std::size_t size) {
    if (size > capacity_) {
      capacity_ = capacity_ == 0 ? size : size + size / 2;
      memory_ = stream.gpu().allocate(capacity_ * sizeof(T));
    }
    return {data(), size};
  }

  /// Queues a copy of host values, which must last until it has run.
  T* assign(const device::Stream& stream, std::span<const T> values) {
    stream.copy(resize(stream, values.size()).data(), values.data(), values.size_bytes());
    return data();
  }

 private:
  device::Memory memory_;
  std::size_t capacity_ = 0;
};

}  // namespace shardwell::train
