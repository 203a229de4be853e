#include "protocol/failure_detector.h"

#include <algorithm>

namespace shardwell::protocol {

FailureDetector::FailureDetector(const wire::JobContext& context)
    : context_(context), timeout_(context.settings.timeout()) {
  if (context.settings.is_elastic) return;
  const wire::Rank coordinator = context.roster.coordinator();
  if (context.self != coordinator) watched_.push_back({coordinator});
  for (wire::Rank rank = 0; context.self == coordinator && rank < context.roster.size(); ++rank) {
    watched_.push_back({rank, {}, rank == coordinator});
  }
}

void FailureDetector::heartbeat() const {
  for (const Peer& peer : watched_) {
    if (peer.rank != context_.self) context_.port.send(peer.rank, wire::Heartbeat{});
  }
}

FailureDetector::Peer* FailureDetector::find(wire::Rank rank) {
  if (watched_.empty()) return nullptr;
  if (context_.self == context_.roster.coordinator()) return &watched_.at(rank);
  return rank == watched_.front().rank ? &watched_.front() : nullptr;
}

void FailureDetector::hear(wire::Rank from) {
  if (Peer* const peer = find(from)) peer->heard = now_;
}

void FailureDetector::excuse(wire::Rank rank) {
  if (Peer* const peer = find(rank)) peer->is_excused = true;
}

// Ranks that froze together were last heard up to an interval apart, so they are reported together.
std::vector<wire::Rank> FailureDetector::tick(wire::Duration elapsed) {
  now_ += elapsed;
  if (now_ < next_look_) return {};
  wire::Duration oldest = now_;
  for (const Peer& peer : watched_) {
    if (!peer.is_excused) oldest = std::min(oldest, peer.heard);
  }
  next_look_ = oldest + timeout_;
  std::vector<wire::Rank> lost;
  for (const Peer& peer : watched_) {
    if (now_ >= next_look_ && !peer.is_excused && peer.heard <= oldest + 2 * interval())
      lost.push_back(peer.rank);
  }
  return lost;
}

}  // namespace shardwell::protocol
