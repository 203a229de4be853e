#pragma once

#include <cstddef>
#include <vector>

#include "device/gpu.h"

namespace shardwell::test {

/// Values in GPU memory of exactly their size, `offset` elements past an aligned address.
template <class T = float>
class OnGpu {
 public:
  /// The values are written by work that is queued on the stream, and that nobody has waited for.
  OnGpu(const device::Stream& stream, const std::vector<T>& values, std::size_t offset = 0)
      : stream_(stream),
        memory_(stream.gpu().allocate((offset + values.size()) * sizeof(T))),
        data_(device::as<T>(memory_) + offset),
        size_(values.size()) {
    write(values);
  }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::optional<CudaStream> cuda_stream() const { return stream_.get(); }

  void write(const std::vector<T>& values) const {
    stream_.copy(data_, values.data(), size_ * sizeof(T));
  }
  [[nodiscard]] std::vector<T> read() const { return read(stream_, data_, size_); }

  [[nodiscard]] static std::vector<T> read(const device::Stream& stream, const T* data,
                                           std::size_t size) {
    std::vector<T> values(size);
    stream.copy(values.data(), data, size * sizeof(T));
    stream.synchronize();
    return values;
  }

 private:
  device::Stream stream_;
  device::Memory memory_;
  T* data_;
  std::size_t size_;
};

}  // namespace shardwell::test
