#include "wire/frame.h"

#include <fmt/format.h>

#include <cstdint>
#include <cstring>

#include "store/tensor/blocks.h"
#include "wire/spec_fields.h"

namespace shardwell::wire {
namespace {

using FrameSize = std::uint32_t;

template <class... Parts>
void write_frame(Bytes& out, std::span<const std::byte> tail, const Parts&... parts) {
  const std::size_t start = out.size();
  BinaryWriter writer(out, tail);
  writer.write(FrameSize{0});
  (writer.write(parts), ...);
  if (tail.empty()) writer.align(kFrameAlignment);

  const std::size_t size = store::round_up(out.size() - start + tail.size(), kFrameAlignment);
  if (size > kMaxFrameBytes) {
    out.resize(start);
    throw Error(ErrorCategory::usage,
                fmt::format("a message of {} bytes is over the limit of {}. Use fewer variables",
                            size, kMaxFrameBytes));
  }
  const auto header = static_cast<FrameSize>(size);
  std::memcpy(&out[start], &header, sizeof header);
}

}  // namespace

void encode(const Message& message, Bytes& out) { write_frame(out, {}, message); }

void encode_head(const Message& message, std::span<const std::byte> tail, Bytes& out) {
  write_frame(out, tail, message);
}

void encode_call(const ServerCall& call, Bytes& out) {
  write_frame(out, {}, kProtocolVersion, call);
}

ServerCall decode_call(std::span<const std::byte> frame) {
  BinaryReader reader(frame.subspan(sizeof(FrameSize)));
  if (reader.next<std::uint32_t>() != kProtocolVersion)
    throw Error(ErrorCategory::usage, "the other side runs another version of shardwell");
  return reader.next<ServerCall>();
}

std::size_t whole_frame_size(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(FrameSize)) return 0;
  const std::size_t size = BinaryReader(bytes).next<FrameSize>();
  if (size == 0 || size % kFrameAlignment != 0 || size > kMaxFrameBytes) malformed();
  return size <= bytes.size() ? size : 0;
}

Message decode(std::span<const std::byte> frame) {
  BinaryReader reader(frame);
  if (reader.next<FrameSize>() != frame.size()) malformed();
  auto message = reader.next<Message>();
  if (reader.remaining() >= kFrameAlignment) malformed();
  return message;
}

}  // namespace shardwell::wire
