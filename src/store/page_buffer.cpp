#include "store/page_buffer.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#include "shardwell/error.h"
#include "store/tensor/blocks.h"

namespace shardwell::store {
namespace {

constexpr std::align_val_t kCacheLine{64};

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

std::byte* mapped(void* memory, std::size_t bytes) {
  if (memory == MAP_FAILED) {
    throw Error(ErrorCategory::storage,
                fmt::format("cannot allocate {} bytes of memory. Ask for more memory, or for more "
                            "ps ranks on more hosts",
                            bytes));
  }
  madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice: a refusal changes nothing.
  return static_cast<std::byte*>(memory);
}

void* obtain(std::size_t bytes) {
  if (bytes < PageBuffer::kMapFrom) return std::memset(operator new(bytes, kCacheLine), 0, bytes);
  // Arrays that lie a power of two apart evict each other from the cache, so a gap of changing size
  // goes between large ones.
  const std::size_t length = round_up(bytes, page_bytes());
  static std::atomic<std::size_t> count = 0;
  const std::size_t gap = bytes < 8 * kHugePage ? 0 : (1 + count++ % 7) * kHugePage;
  std::byte* const memory = mapped(
      mmap(nullptr, length + gap, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      bytes);
  if (gap > 0) munmap(memory + length, gap);
  return memory;
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

PageBuffer::PageBuffer(std::size_t bytes)
    : memory_(static_cast<std::byte*>(obtain(bytes)), Release{bytes}) {}

void PageBuffer::enlarge(std::size_t bytes) {
  bytes = std::max(bytes, size() + size() / 4);
  if (bytes > kHugePage) bytes = round_up(bytes, kHugePage);
  if (size() < kMapFrom) {
    PageBuffer larger(bytes);
    std::copy_n(data(), size(), larger.data());
    *this = std::move(larger);
    return;
  }
  // NOLINTNEXTLINE(*-vararg)
  std::byte* const moved = mapped(mremap(data(), size(), bytes, MREMAP_MAYMOVE), bytes);
  static_cast<void>(memory_.release());
  memory_ = {moved, Release{bytes}};
}

void PageBuffer::Release::operator()(std::byte* memory) const noexcept {
  if (bytes < kMapFrom) {
    operator delete(memory, kCacheLine);
  } else {
    munmap(memory, bytes);
  }
}

}  // namespace shardwell::store
