#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "server/sweeper.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// Turns the workers' commits into updates of this ps's shards, as ps 0 orders.
class Updater {
 public:
  Updater(const wire::Context& context, Variables& variables, Sweeper& sweeper);

  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Commit commit);
  void receive(wire::Order order) { orders_.push_back(std::move(order)); }
  void receive(const wire::Norm& norm);

  /// Begins the next step if its commits are here. False if it could not.
  bool advance();

 private:
  struct Committed {
    wire::Ticket ticket = 0;
    wire::Commit commit;
  };

  /// What a step does to the shard of the input in the same place.
  struct Change {
    store::DenseShard* shard = nullptr;
    kernels::Rule rule;
    bool is_gradient = false;
    float limit = 0;
  };

  struct Update {
    std::vector<wire::WorkerIndex> workers;
    StepResult result;
    std::vector<Input> inputs;
    std::vector<Change> changes;
    wire::Measured measured;
  };

  void begin(wire::Order order);
  void plan(Update& update);
  void add_change(Update& update, wire::VariableId id, wire::PushKind kind,
                  std::vector<Part> parts);
  void measure(Update& update);
  void apply(Update& update, float scale);
  void finish(Update& update);

  wire::Context context_;
  Variables& variables_;
  Sweeper& sweeper_;
  std::vector<std::optional<Committed>> commits_;  // By worker; each has one at most.
  std::deque<wire::Order> orders_;
  std::map<std::uint64_t, Update> open_;  // By step.
};

}  // namespace shardwell::server
