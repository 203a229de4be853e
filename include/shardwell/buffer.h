#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "shardwell/error.h"

struct CUstream_st;

namespace shardwell {

/// `cudaStream_t` and `CUstream`, without their header. Null is the legacy default stream; code
/// that is compiled for per-thread default streams passes `cudaStreamPerThread`.
using CudaStream = CUstream_st*;

/// The bits of an IEEE 754 half-precision number, and of a bfloat16. Gradients may have these
/// types.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

/// Anything with `data()` and `size()` over elements of type `T`.
template <class Container, class T>
concept StorageOf = requires(Container& container) {
  { std::data(container) } -> std::convertible_to<T*>;
  { std::size(container) } -> std::integral;
};

/// A view of contiguous elements in the caller's memory, on the host or on this worker's GPU. It
/// owns nothing.
///
/// Arrays, vectors, spans and Eigen objects convert. Elements travel in the order in which they
/// lie in memory, so push and pull a matrix in the same storage order.
///
/// A call uses a CUDA buffer after the work that is already queued on its stream. Once the call has
/// returned, or its handle is done, further work on that stream may read and write the buffer.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  /// Host memory.
  Buffer(T* data, std::size_t size) : elements_(data, size) {}
  /// Memory of the GPU that `Worker::gpu` names.
  Buffer(T* data, std::size_t size, CudaStream stream) : elements_(data, size), stream_(stream) {}

  /// Throws a usage error for an Eigen view with gaps between its elements.
  template <StorageOf<T> Container>
  Buffer(Container&& container)  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
      : elements_(std::data(container), static_cast<std::size_t>(std::size(container))) {
    if constexpr (requires { container.cuda_stream(); }) stream_ = container.cuda_stream();
    if constexpr (requires { container.innerStride(); }) {
      const bool inner_gaps = container.innerSize() > 1 && container.innerStride() != 1;
      const bool outer_gaps =
          container.outerSize() > 1 && container.outerStride() != container.innerSize();
      if (inner_gaps || outer_gaps) {
        throw Error(ErrorCategory::usage,
                    "a buffer must be contiguous, and this view has gaps. Copy it first");
      }
    }
  }

  [[nodiscard]] T* data() const noexcept { return elements_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return elements_.size(); }
  [[nodiscard]] std::span<T> span() const noexcept { return elements_; }
  /// Unset for host memory.
  [[nodiscard]] std::optional<CudaStream> cuda_stream() const noexcept { return stream_; }

  /// The same memory as elements of another type, such as `std::byte` or `Float16`.
  template <class U>
  [[nodiscard]] Buffer<U> as() const noexcept {
    U* const first = reinterpret_cast<U*>(data());
    const std::size_t count = elements_.size_bytes() / sizeof(U);
    return stream_ ? Buffer<U>(first, count, *stream_) : Buffer<U>(first, count);
  }

 private:
  std::span<T> elements_;
  std::optional<CudaStream> stream_;
};

/// The bytes of any contiguous container of plain values.
template <class Container,
          class T = std::remove_pointer_t<decltype(std::data(std::declval<const Container&>()))>>
[[nodiscard]] Buffer<const std::byte> bytes_of(const Container& values) {
  static_assert(std::is_trivially_copyable_v<T>);
  return Buffer<T>(values).template as<const std::byte>();
}

}  // namespace shardwell
