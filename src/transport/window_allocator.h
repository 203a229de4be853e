#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "store/page_buffer.h"
#include "wire/port.h"

namespace shardwell::transport {

/// Allocates and zeroes the pages of `memory` now. Returns false if there is no room. A shared
/// window is a sparse file, so touching a page that does not fit would raise SIGBUS.
[[nodiscard]] bool reserve_pages(std::span<std::byte> memory);

/// Gives the whole pages within `memory` back to the system, in every process that maps them.
void discard_pages(std::span<std::byte> memory);

/// A bump allocator for shards and push buffers. It uses this rank's window until that is full, and
/// then private memory.
class WindowAllocator {
 public:
  /// Addresses from here on are private; lower ones are offsets into the window.
  static constexpr std::uint64_t kPrivate = std::uint64_t{1} << 62U;

  /// `window` starts on a cache line, and may be empty.
  explicit WindowAllocator(std::span<std::byte> window) : window_(window) {}

  [[nodiscard]] wire::Region allocate(std::size_t bytes);

  /// Translates an address. Returns null unless the whole range was allocated.
  [[nodiscard]] std::byte* find(std::uint64_t address, std::size_t bytes) const;

 private:
  std::span<std::byte> window_;
  std::size_t used_ = 0;
  std::map<std::uint64_t, store::PageBuffer> private_;  // By address.
  std::uint64_t next_private_ = kPrivate;
};

}  // namespace shardwell::transport
