#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "kernels/format.h"
#include "shardwell/buffer.h"

namespace shardwell::client {

/// A buffer of float32, float16 or bfloat16, with its type known at run time.
struct TypedBuffer {
  template <class T>
  explicit TypedBuffer(Buffer<const T> buffer)
      : data(buffer.data()),
        size(buffer.size()),
        format(std::is_same_v<T, Float16>    ? kernels::Format::float16
               : std::is_same_v<T, BFloat16> ? kernels::Format::bfloat16
                                             : kernels::Format::float32),
        stream(buffer.cuda_stream()) {}

  [[nodiscard]] std::size_t bytes() const { return size * kernels::bytes_of(format); }
  /// A kernel faults on an element that is not aligned, and a copy does not.
  [[nodiscard]] bool is_readable_by_kernels() const {
    return stream && reinterpret_cast<std::uintptr_t>(data) % kernels::bytes_of(format) == 0;
  }

  const void* data;
  std::size_t size;
  kernels::Format format;
  std::optional<CudaStream> stream;  ///< Unset on the host.
};

}  // namespace shardwell::client
