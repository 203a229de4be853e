#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <span>
#include <type_traits>

#include "shardwell/error.h"

namespace shardwell {

/// Anything with `data()` and `size()` over elements of type `T`.
template <class Container, class T>
concept StorageOf = requires(Container& container) {
  { std::data(container) } -> std::convertible_to<T*>;
  { std::size(container) } -> std::integral;
};

/// A view of contiguous elements in the caller's memory. It owns nothing.
///
/// Arrays, vectors, spans and Eigen objects convert. Elements travel in the order in which they
/// lie in memory, so push and pull a matrix in the same storage order.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(T* data, std::size_t size) : elements_(data, size) {}

  /// Throws a usage error for an Eigen view with gaps between its elements.
  template <StorageOf<T> Container>
  Buffer(Container&& container)  // NOLINT(*-explicit-*, *-forwarding-reference-overload)
      : elements_(std::data(container), static_cast<std::size_t>(std::size(container))) {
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

 private:
  std::span<T> elements_;
};

}  // namespace shardwell
