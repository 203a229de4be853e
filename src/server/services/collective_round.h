#pragma once

#include <map>
#include <string>

#include "wire/archive.h"
#include "wire/port.h"

namespace shardwell::server {

/// Collects the workers' inputs to one round of a collective, and combines them. It runs on ps 0.
class CollectiveRound {
 public:
  explicit CollectiveRound(const wire::JobContext& context) : context_(context) {}

  /// Throws a usage error if the workers that have arrived are in a different collective.
  void check(wire::WorkerIndex worker, const wire::CollectiveInput& contribution) const;
  /// Calls `check` first.
  void arrive(wire::WorkerIndex worker, wire::RequestId request_id,
              const wire::CollectiveInput& contribution);

  void forget(wire::WorkerIndex worker) { arrivals_.erase(worker); }

  [[nodiscard]] std::size_t size() const { return arrivals_.size(); }

  /// Returns, for example, "a barrier".
  [[nodiscard]] std::string describe_call() const;

  /// Returns a worker that waits for a broadcast whose root is absent, if there is one.
  [[nodiscard]] std::optional<wire::WorkerIndex> orphan() const;

  /// Answers everyone who has arrived, and starts the next round.
  void conclude();

 private:
  struct Arrival {
    wire::RequestId request_id = 0;
    wire::Bytes data;
  };

  [[nodiscard]] wire::Bytes outcome();
  [[nodiscard]] wire::AllGatherResult gathered() const;

  wire::JobContext context_;
  wire::Collective collective_;
  std::map<wire::WorkerIndex, Arrival> arrivals_;
};

}  // namespace shardwell::server
