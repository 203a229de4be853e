#include "transport/shared_memory/shared_memory_channel.h"

#include <utility>

#include "wire/frame.h"

namespace shardwell::transport {
namespace {

/// Drops bytes from the front. An emptied buffer keeps its memory only up to its share of a fixed
/// total, so that many peers cost no more than few.
void consume(wire::Bytes& buffer, std::size_t bytes, std::size_t peers) {
  constexpr std::size_t kKeptBytes = std::size_t{8} << 20U;
  buffer.erase(buffer.begin(), buffer.begin() + static_cast<std::ptrdiff_t>(bytes));
  if (buffer.empty() && buffer.capacity() > kKeptBytes / peers) buffer.shrink_to_fit();
}

}  // namespace

void SharedMemoryChannel::connect(wire::Rank peer, RingBuffer to, RingBuffer from, Doorbell& bell) {
  peers_.emplace(peer, Peer{to, from, &bell});
}

void SharedMemoryChannel::send(wire::Rank to, const wire::Message& message) {
  Peer& peer = peers_.at(to);
  const std::size_t before = peer.outbox.size();
  wire::encode(message, peer.outbox);
  backlog_ += peer.outbox.size() - before;
  const auto* const request = std::get_if<wire::Request>(&message);
  peer.has_only_a_commit =
      before == 0 && request != nullptr && std::holds_alternative<wire::Commit>(request->body);
}

bool SharedMemoryChannel::flush() {
  const std::size_t before = backlog_;
  for (auto next = peers_.begin(); next != peers_.end() && backlog_ > 0; ++next) {
    Peer& peer = next->second;
    const std::size_t written = peer.to.write(std::span(peer.outbox).subspan(peer.sent));
    if (written == 0) continue;
    const bool can_wait = peer.has_only_a_commit && written == peer.outbox.size();
    can_wait ? peer.bell->ring_for_commit() : peer.bell->ring();
    backlog_ -= written;
    peer.sent += written;
    if (2 * peer.sent >= peer.outbox.size()) {
      consume(peer.outbox, std::exchange(peer.sent, 0), peers_.size());
    }
  }
  return backlog_ < before;
}

bool SharedMemoryChannel::receive(const MessageHandler& deliver) {
  bool received = false;
  for (auto& [rank, peer] : peers_) {
    if (!peer.from.read(peer.inbox)) continue;
    received = true;
    if (peer.from.writer_is_stuck()) peer.bell->ring();
    const std::size_t used = wire::decode_all(
        peer.inbox, [&, from = rank](wire::Message&& m) { deliver(from, std::move(m)); });
    consume(peer.inbox, used, peers_.size());
  }
  return received;
}

}  // namespace shardwell::transport
