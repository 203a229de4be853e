#pragma once

#include <cstddef>
#include <span>

#include "wire/archive.h"

namespace shardwell::transport {

/// Cuts a stream of bytes into frames, and leaves the heartbeats out. Taken frames last until the
/// next call of `room`.
class FrameInbox {
 public:
  /// The frame that `add` drops.
  [[nodiscard]] static const wire::Bytes& heartbeat();

  /// Where up to so many more bytes can be written.
  [[nodiscard]] std::span<std::byte> room(std::size_t bytes);
  /// So many have been written there. Throws if they are no frames, or begin one that is too large.
  void add(std::size_t bytes);

  [[nodiscard]] bool has_frames() const { return taken_ < whole_; }
  /// REQUIRES: `has_frames()`.
  [[nodiscard]] std::span<const std::byte> take_first();
  [[nodiscard]] std::span<const std::byte> take_all();

 private:
  void erase(std::size_t begin, std::size_t count);

  wire::Bytes bytes_;  // It only grows, which saves zeroing it.
  // Ascending offsets:
  std::size_t taken_ = 0;
  std::size_t whole_ = 0;
  std::size_t filled_ = 0;
};

}  // namespace shardwell::transport
