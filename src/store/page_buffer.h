#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace shardwell::store {

[[nodiscard]] std::size_t page_bytes();

/// Zeroed private memory, aligned to a cache line. Large amounts come straight from the kernel, in
/// huge pages where it has them, and cost nothing until they are touched.
class PageBuffer {
 public:
  /// From this size on, a buffer is a mapping of its own, and starts on a page.
  static constexpr std::size_t kMapFrom = std::size_t{128} << 10U;

  PageBuffer() = default;
  /// Throws a storage error if the memory cannot be had.
  explicit PageBuffer(std::size_t bytes);

  /// Makes the size at least `bytes`, in amortized constant time. The content stays and its address
  /// may change, but large amounts are remapped, never copied.
  void grow(std::size_t bytes) {
    if (bytes > size()) enlarge(bytes);
  }

  [[nodiscard]] std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size() / sizeof(T)};
  }

 private:
  struct Release {
    std::size_t bytes;
    void operator()(std::byte* memory) const noexcept;
  };

  void enlarge(std::size_t bytes);

  std::unique_ptr<std::byte, Release> memory_;
};

}  // namespace shardwell::store
