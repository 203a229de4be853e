#include "transport/window_allocator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "store/file_descriptor.h"
#include "store/tensor/blocks.h"

namespace shardwell::transport {

// If the kernel cannot allocate a page during read(), the call fails and raises no signal.
bool reserve_pages(std::span<std::byte> memory) {
  const store::FileDescriptor zeros("/dev/zero", O_RDONLY);
  if (!zeros.is_open()) return false;
  while (!memory.empty()) {
    const ssize_t count = read(zeros.get(), memory.data(), memory.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    memory = memory.subspan(static_cast<std::size_t>(count));
  }
  return memory.empty();
}

void discard_pages(std::span<std::byte> memory) {
  const std::size_t page = store::page_bytes();
  void* first = memory.data();
  std::size_t bytes = memory.size();
  if (std::align(page, page, first, bytes) == nullptr) return;
  bytes -= bytes % page;
  if (madvise(first, bytes, MADV_REMOVE) != 0)
    madvise(first, bytes, MADV_DONTNEED);  // It is private.
}

wire::Region WindowAllocator::allocate(std::size_t bytes) {
  bytes = store::round_up(std::max<std::size_t>(bytes, 1), 64);
  if (bytes <= window_.size() - used_ && reserve_pages(window_.subspan(used_, bytes))) {
    const std::size_t offset = std::exchange(used_, used_ + bytes);
    return {&window_[offset], offset};
  }
  const auto& [address, pages] = *private_.emplace(next_private_, store::PageBuffer(bytes)).first;
  next_private_ += bytes;
  return {pages.data(), address};
}

std::byte* WindowAllocator::find(std::uint64_t address, std::size_t bytes) const {
  if (address < kPrivate) return address + bytes <= used_ ? window_.data() + address : nullptr;
  if (private_.empty()) return nullptr;
  const auto& [start, pages] = *std::prev(private_.upper_bound(address));
  return address - start + bytes <= pages.size() ? pages.data() + (address - start) : nullptr;
}

}  // namespace shardwell::transport
