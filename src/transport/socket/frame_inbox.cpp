#include "transport/socket/frame_inbox.h"

#include <algorithm>
#include <utility>

#include "wire/frame.h"

namespace shardwell::transport {

const wire::Bytes& FrameInbox::heartbeat() {
  static const wire::Bytes frame = [] {
    wire::Bytes bytes;
    wire::encode(wire::Heartbeat{}, bytes);
    return bytes;
  }();
  return frame;
}

std::span<std::byte> FrameInbox::room(std::size_t bytes) {
  if (taken_ > 0) {
    erase(0, taken_);
    whole_ -= std::exchange(taken_, 0);
  }
  bytes_.resize(std::max(bytes_.size(), filled_ + bytes));
  return std::span(bytes_).subspan(filled_, bytes);
}

void FrameInbox::add(std::size_t bytes) {
  filled_ += bytes;
  const auto rest = [this] { return std::span(bytes_).first(filled_).subspan(whole_); };
  while (const std::size_t size = wire::whole_frame_size(rest())) {
    if (std::ranges::equal(rest().first(size), heartbeat())) {
      erase(whole_, size);
    } else {
      whole_ += size;
    }
  }
}

std::span<const std::byte> FrameInbox::take_first() {
  const auto rest = std::span(bytes_).first(whole_).subspan(taken_);
  const std::size_t size = wire::whole_frame_size(rest);
  taken_ += size;
  return rest.first(size);
}

std::span<const std::byte> FrameInbox::take_all() {
  return std::span(bytes_).first(whole_).subspan(std::exchange(taken_, whole_));
}

void FrameInbox::erase(std::size_t begin, std::size_t count) {
  std::copy(bytes_.data() + begin + count, bytes_.data() + filled_, bytes_.data() + begin);
  filled_ -= count;
}

}  // namespace shardwell::transport
