#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "store/pages.h"
#include "wire/port.h"

namespace shardwell::transport {

/// Makes the kernel back `memory` now, and zeroes it. False if there is no room. A shared window
/// is a sparse file, and the first touch of a page that does not fit would raise SIGBUS.
[[nodiscard]] bool reserve_pages(std::span<std::byte> memory);

/// Gives the whole pages within `memory` back to the system, in every process that maps them.
void discard_pages(std::span<std::byte> memory);

/// Hands out this rank's memory for shards and pushes, and never takes it back. It comes from the
/// window while that lasts, and then from private memory.
class Arena {
 public:
  /// Addresses from here on are private; lower ones are offsets into the window.
  static constexpr std::uint64_t kPrivate = std::uint64_t{1} << 62U;

  /// `window` starts on a cache line, and may be empty.
  explicit Arena(std::span<std::byte> window) : window_(window) {}

  [[nodiscard]] wire::Region allocate(std::size_t bytes);

  /// Where one of this arena's addresses lies. Null if `bytes` there were never handed out.
  [[nodiscard]] std::byte* find(std::uint64_t address, std::size_t bytes) const;

 private:
  std::span<std::byte> window_;
  std::size_t used_ = 0;
  std::map<std::uint64_t, store::Pages> private_;  // By address.
  std::uint64_t next_private_ = kPrivate;
};

}  // namespace shardwell::transport
