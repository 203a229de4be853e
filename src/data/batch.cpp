#include "data/batch.h"

namespace shardwell::data {
namespace {

class CacheAlignedResource final : public std::pmr::memory_resource {
  static constexpr std::size_t kCacheLine = 64;

  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    return std::pmr::new_delete_resource()->allocate(bytes, kCacheLine);
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t /*alignment*/) override {
    std::pmr::new_delete_resource()->deallocate(memory, bytes, kCacheLine);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

}  // namespace

std::pmr::memory_resource* cache_aligned_memory() {
  static CacheAlignedResource resource;
  return &resource;
}

}  // namespace shardwell::data
