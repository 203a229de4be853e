#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "transport/endpoint.h"
#include "transport/shared_memory/ring_buffer.h"
#include "wire/roster.h"

namespace shardwell::transport {

inline constexpr std::size_t kSegmentAlignment = 4096;

/// The layout of the memory that the ranks of one host share. Each has a segment with its doorbell,
/// a ring buffer from each other rank, and its arena for shards and pushes.
class HostSegments {
 public:
  /// The part of a segment before its arena. Reserve its pages before any rank connects.
  [[nodiscard]] static std::size_t control_bytes(std::size_t ranks);

  HostSegments() = default;
  /// By rank within the host. They start as zeros, and outlive the routes that they are given to.
  explicit HostSegments(std::vector<std::span<std::byte>> segments)
      : segments_(std::move(segments)) {}

  [[nodiscard]] std::span<std::byte> control(std::size_t local_rank) const;
  [[nodiscard]] std::span<std::byte> arena(std::size_t local_rank) const;

  /// Routes the `neighbours`, which own the segments in this order, through them.
  void connect(const wire::Roster& roster, std::span<const wire::Rank> neighbours,
               Routes& routes) const;

 private:
  [[nodiscard]] Doorbell& doorbell(std::size_t local_rank) const;
  [[nodiscard]] RingBuffer ring(std::size_t from, std::size_t to) const;

  std::vector<std::span<std::byte>> segments_;
};

}  // namespace shardwell::transport
