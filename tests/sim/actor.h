#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "client/client.h"
#include "tests/sim/program.h"
#include "tests/sim/referee.h"
#include "tests/sim/scenario.h"

namespace shardwell::test {

/// Plays one worker's program on a real client, and shows the referee all that it sees.
class Actor {
 public:
  Actor(const Scenario& scenario, std::size_t worker, client::Client& client, Referee& referee);

  /// Makes the program's next call. False while it waits, and at its end.
  bool advance();
  [[nodiscard]] bool has_ended() const { return script_.empty(); }

 private:
  /// Adds a line to the script. The next one waits for the operation that this returns, if any.
  void then(std::function<Awaited()> line) { script_.push_back(std::move(line)); }

  void declare(const store::VariableSpec& spec, std::vector<float> values);
  /// Starts pulling everything, and returns the lines that wait for it and check it.
  [[nodiscard]] std::function<void()> start_pulls(Referee::Place place);
  void step(Referee::Place place, const Scenario::Commit& commit);
  void push(std::size_t variable, wire::PushKind kind, std::vector<float> values, bool waits);
  void read_means(Referee::Place place);
  void all_reduce(std::size_t phase);

  const Scenario& scenario_;
  std::size_t worker_;
  client::Client& client_;
  Referee& referee_;
  std::deque<std::function<Awaited()>> script_;
  Awaited awaited_;
  std::vector<client::DeclaredVariable*>
      variables_;  // The scenario's, then the ledger and the table.
  std::deque<std::vector<float>> borrowed_;
};

}  // namespace shardwell::test
