#include "transport/socket/socket_channel.h"

#include <utility>

namespace shardwell::transport {

void SocketChannel::add(wire::Rank rank, Connection connection, std::string prefix) {
  if (bell_ != nullptr) connection.report_to(*bell_);
  peers_.emplace(rank, Peer{std::move(connection), std::move(prefix)});
}

void SocketChannel::report_to(Doorbell& bell) {
  bell_ = &bell;
  for (auto& [rank, peer] : peers_) peer.connection.report_to(bell);
}

void SocketChannel::send_to_all(const wire::Message& message) {
  for (const auto& [rank, peer] : peers_) send(rank, message);
}

void SocketChannel::lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) {
  const auto peer = peers_.find(to);
  if (peer == peers_.end()) return;
  peer->second.connection.queue(message, loan.bytes);
  peer->second.has_queued = true;
}

bool SocketChannel::flush() {
  bool has_flushed = false;
  for (auto& [rank, peer] : peers_) {
    if (!std::exchange(peer.has_queued, false)) continue;
    peer.connection.flush();
    has_flushed = true;
  }
  return has_flushed;
}

bool SocketChannel::receive(const MessageHandler& deliver) {
  bool received = false;
  for (auto next = peers_.begin(); next != peers_.end();) {
    const auto peer = next++;
    const wire::Rank rank = peer->first;
    try {
      const std::span<const std::byte> frames = peer->second.connection.take_frames();
      if (frames.empty()) continue;
      wire::decode_all(frames, [&](wire::Message&& message) { deliver(rank, std::move(message)); });
    } catch (const Error& error) {
      deliver(rank, wire::Abort{ErrorCategory::peer_lost,
                                peers_.extract(peer).mapped().prefix + error.what()});
    }
    received = true;
  }
  return received;
}

std::size_t SocketChannel::backlog() const {
  std::size_t bytes = 0;
  for (const auto& [rank, peer] : peers_) bytes += peer.connection.backlog();
  return bytes;
}

}  // namespace shardwell::transport
