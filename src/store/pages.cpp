#include "store/pages.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstring>
#include <new>

#include "shardwell/error.h"

namespace shardwell::store {
namespace {

constexpr std::size_t kMapFrom = std::size_t{128} << 10U;
constexpr std::align_val_t kCacheLine{64};

void* obtain(std::size_t bytes) {
  if (bytes < kMapFrom) return std::memset(operator new(bytes, kCacheLine), 0, bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw Error(ErrorCategory::storage,
                fmt::format("cannot allocate {} bytes of memory. Ask for more memory, or for more "
                            "ps ranks on more hosts",
                            bytes));
  }
  madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice: a refusal changes nothing.
  return memory;
}

}  // namespace

Pages::Pages(std::size_t bytes) : memory_(static_cast<std::byte*>(obtain(bytes)), Release{bytes}) {}

void Pages::Release::operator()(std::byte* memory) const noexcept {
  if (bytes < kMapFrom) {
    operator delete(memory, kCacheLine);
  } else {
    munmap(memory, bytes);
  }
}

}  // namespace shardwell::store
