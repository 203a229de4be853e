#pragma once

#include <cstddef>
#include <map>
#include <memory_resource>

#include "device/gpu.h"

namespace shardwell::device {

/// Gives standard containers pinned memory, which a GPU copies without holding the host up.
/// Not thread-safe.
class PinnedResource final : public std::pmr::memory_resource {
 public:
  explicit PinnedResource(Gpu& gpu) : gpu_(gpu) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    const Memory memory = gpu_.allocate_roughly(bytes, Space::pinned_host);
    return lent_.emplace(memory.get(), memory).first->first;
  }
  void do_deallocate(void* memory, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    lent_.erase(memory);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  Gpu& gpu_;
  std::map<void*, Memory> lent_;
};

}  // namespace shardwell::device
