#pragma once

#include <cstddef>
#include <span>

#include "wire/archive.h"
#include "wire/messages.h"
#include "wire/server_calls.h"

// Message framing. A frame is its size in 32 bits, one message, and padding to a multiple of 8
// bytes.

namespace shardwell::wire {

inline constexpr std::size_t kMaxFrameBytes = std::size_t{64} << 20U;
inline constexpr std::size_t kFrameAlignment = 8;

/// Appends a frame to `out`. Throws, and leaves `out` as it was, if it would pass the limit.
void encode(const Message& message, Bytes& out);

/// The same up to `tail`, which is the end of the message's last field. The frame is whole once
/// `tail` and the padding follow.
void encode_head(const Message& message, std::span<const std::byte> tail, Bytes& out);

/// The size of the frame at the start of `bytes`, or 0 if not all of it is there yet.
[[nodiscard]] std::size_t whole_frame_size(std::span<const std::byte> bytes);

/// Reads one frame, which starts on an 8-byte boundary. The message's spans point into it.
[[nodiscard]] Message decode(std::span<const std::byte> frame);

/// The same for a call. Its frame has the protocol's version first, and another is a usage error.
void encode_call(const ServerCall& call, Bytes& out);
[[nodiscard]] ServerCall decode_call(std::span<const std::byte> frame);

/// Hands `receive` each whole message at the start of `bytes`, and returns how many bytes that was.
template <class Receive>
std::size_t decode_all(std::span<const std::byte> bytes, Receive receive) {
  std::size_t used = 0;
  while (const std::size_t size = whole_frame_size(bytes.subspan(used))) {
    receive(decode(bytes.subspan(used, size)));
    used += size;
  }
  return used;
}

}  // namespace shardwell::wire
