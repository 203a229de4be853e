#include "transport/self_channel.h"

#include <utility>

#include "wire/frame.h"

namespace shardwell::transport {

void SelfChannel::send(wire::Rank /*to*/, const wire::Message& message) {
  wire::encode(message, queued_.frames);
}

void SelfChannel::lend(wire::Rank /*to*/, const wire::Message& message, const wire::Loan& loan) {
  queued_.lent.push_back({queued_.frames.size(), message, loan});
  queued_.bytes_lent += loan.bytes.size();
}

bool SelfChannel::receive(const MessageHandler& deliver) {
  if (queued_.frames.empty() && queued_.lent.empty()) return false;
  std::swap(queued_, delivering_);
  std::size_t used = 0;
  const auto deliver_frames = [&](std::size_t end) {
    used += wire::decode_all(std::span(delivering_.frames).subspan(used, end - used),
                             [&](wire::Message&& m) { deliver(self_, std::move(m)); });
  };
  for (Lent& lent : delivering_.lent) {
    deliver_frames(lent.follows);
    deliver(self_, std::move(lent.message));
  }
  deliver_frames(delivering_.frames.size());
  delivering_.frames.clear();
  delivering_.lent.clear();
  delivering_.bytes_lent = 0;
  return true;
}

}  // namespace shardwell::transport
