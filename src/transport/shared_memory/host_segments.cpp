#include "transport/shared_memory/host_segments.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "store/tensor/blocks.h"
#include "transport/shared_memory/shared_memory_channel.h"

namespace shardwell::transport {
namespace {

/// A rank's rings take about 1 MiB together, however many ranks the host has.
std::size_t ring_bytes(std::size_t ranks) {
  constexpr std::size_t kAllRings = std::size_t{1} << 20U;
  return RingBuffer::footprint(
      std::clamp(std::bit_floor(kAllRings / ranks), kSegmentAlignment, kAllRings / 4));
}

}  // namespace

std::size_t HostSegments::control_bytes(std::size_t ranks) {
  return store::round_up(sizeof(Doorbell) + ranks * ring_bytes(ranks), kSegmentAlignment);
}

std::span<std::byte> HostSegments::control(std::size_t local_rank) const {
  return segments_.at(local_rank).first(control_bytes(segments_.size()));
}

std::span<std::byte> HostSegments::arena(std::size_t local_rank) const {
  return segments_.at(local_rank).subspan(control_bytes(segments_.size()));
}

Doorbell& HostSegments::doorbell(std::size_t local_rank) const {
  return *reinterpret_cast<Doorbell*>(segments_.at(local_rank).data());
}

RingBuffer HostSegments::ring(std::size_t from, std::size_t to) const {
  const std::size_t bytes = ring_bytes(segments_.size());
  return RingBuffer(segments_.at(to).subspan(sizeof(Doorbell) + from * bytes, bytes));
}

void HostSegments::connect(const wire::Roster& roster, std::span<const wire::Rank> neighbours,
                           Routes& routes) const {
  const auto self =
      static_cast<std::size_t>(std::ranges::find(neighbours, routes.self) - neighbours.begin());
  routes.window = arena(self);
  routes.doorbell = &doorbell(self);
  routes.peers.resize(roster.size());
  auto mailboxes = std::make_unique<SharedMemoryChannel>();
  for (std::size_t other = 0; other < neighbours.size(); ++other) {
    const wire::Rank rank = neighbours[other];
    if (other == self) continue;
    routes.peers[rank].window = arena(other);
    if (!roster.talk(routes.self, rank)) continue;
    mailboxes->connect(rank, ring(self, other), ring(other, self), doorbell(other));
    routes.peers[rank].channel = mailboxes.get();
  }
  routes.channels.push_back(std::move(mailboxes));
}

}  // namespace shardwell::transport
