#pragma once

#include <string>
#include <vector>

#include "wire/port.h"

namespace shardwell::protocol {

/// Tells a dead or frozen rank from a slow one. ps 0 and each other rank send each other beats,
/// whatever else they are doing, and watch for each other's. In an elastic job that is left to the
/// connections.
class Liveness {
 public:
  explicit Liveness(const wire::Context& context);

  /// How often a rank must call `beat`.
  [[nodiscard]] wire::Duration interval() const { return timeout_ / 10; }
  /// Touches nothing but the port, so it may be called beside the other calls.
  void beat() const;

  void hear(wire::Rank from);
  /// Stops watching a rank.
  void excuse(wire::Rank rank);

  /// Counts time, and returns the ranks that are lost.
  [[nodiscard]] std::vector<wire::Rank> tick(wire::Duration elapsed);

 private:
  struct Watched {
    wire::Rank rank = 0;
    wire::Duration heard{};
    bool is_excused = false;
  };

  [[nodiscard]] Watched* find(wire::Rank rank);

  wire::Context context_;
  wire::Duration timeout_;
  wire::Duration now_{};
  wire::Duration next_look_{};
  std::vector<Watched> watched_;  // On ps 0 all ranks, by rank; elsewhere ps 0.
};

}  // namespace shardwell::protocol
