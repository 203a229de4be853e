#pragma once

#include <vector>

#include "wire/port.h"

namespace shardwell::protocol {

/// Detects dead and frozen ranks by heartbeats, which ps 0 and each other rank exchange whatever
/// else they are doing. In an elastic job the socket connections do this instead.
class FailureDetector {
 public:
  explicit FailureDetector(const wire::JobContext& context);

  /// How often a rank must send its heartbeats.
  [[nodiscard]] wire::Duration interval() const { return timeout_ / 10; }
  /// Uses only the port, so another thread may call it concurrently with the rest.
  void heartbeat() const;

  void hear(wire::Rank from);
  /// Stops watching a rank.
  void excuse(wire::Rank rank);

  /// Advances the clock, and returns the ranks that have timed out.
  [[nodiscard]] std::vector<wire::Rank> tick(wire::Duration elapsed);

 private:
  struct Peer {
    wire::Rank rank = 0;
    wire::Duration heard{};
    bool is_excused = false;
  };

  [[nodiscard]] Peer* find(wire::Rank rank);

  wire::JobContext context_;
  wire::Duration timeout_;
  wire::Duration now_{};
  wire::Duration next_look_{};
  std::vector<Peer> watched_;  // On ps 0 all ranks, by rank; elsewhere ps 0.
};

}  // namespace shardwell::protocol
