#pragma once

#include <map>
#include <string>

#include "wire/archive.h"
#include "wire/port.h"

namespace shardwell::server {

/// Where the workers meet for a collective, on ps 0. It answers a small one itself, and has all ps
/// ranks do a large one.
class CollectiveRound {
 public:
  explicit CollectiveRound(const wire::JobContext& context) : context_(context) {}

  /// Throws a usage error if the workers that have arrived are in a different collective.
  void check(wire::WorkerIndex worker, const wire::CollectiveInput& contribution) const;
  /// Calls `check` first.
  void arrive(wire::WorkerIndex worker, wire::RequestId request_id,
              const wire::CollectiveInput& contribution);

  /// Call it when commits are released.
  void note_step() { has_missed_steps_ |= !arrivals_.empty(); }
  void forget(wire::WorkerIndex worker) { arrivals_.erase(worker); }

  [[nodiscard]] std::size_t size() const { return arrivals_.size(); }

  /// Returns, for example, "a barrier".
  [[nodiscard]] std::string describe_call() const;

  /// Returns a worker that waits for a broadcast whose root is absent, if there is one.
  [[nodiscard]] std::optional<wire::WorkerIndex> orphan() const;

  /// Has everyone who has arrived answered, and starts the next round.
  void conclude();

 private:
  struct Arrival {
    wire::RequestId request_id = 0;
    std::uint64_t bytes = 0;
    wire::Bytes data;  // Empty if they were too many to come along.
  };

  void spread() const;
  /// The result points into the arrivals.
  [[nodiscard]] wire::CollectiveResult combine();

  wire::JobContext context_;
  wire::Collective collective_;
  std::map<wire::WorkerIndex, Arrival> arrivals_;
  bool has_missed_steps_ = false;
};

}  // namespace shardwell::server
