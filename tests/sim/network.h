#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "store/page_buffer.h"
#include "tests/support/random.h"
#include "wire/port.h"

namespace shardwell::test {

/// A promise of the design did not hold.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The body of a message, if it is a `T` inside an `Envelope`.
template <class Envelope, class T>
const T* body_of(const wire::Message& message) {
  const auto* envelope = std::get_if<Envelope>(&message);
  return envelope != nullptr ? std::get_if<T>(&envelope->body) : nullptr;
}

/// Ranks joined by links on a virtual clock of microseconds. Each link keeps its order and has a
/// speed of its own, so messages overtake each other across links. All chance comes from the seed.
class Network {
 public:
  struct Topology {
    std::vector<std::uint32_t> hosts;  ///< By rank. Ranks of one host map each other's windows.
    bool gets = false;                 ///< Whether windows can be read between hosts.
    bool tight_windows = false;        ///< Whether some allocations miss the window.
  };

  /// Places the ranks on hosts at random or, as launchers do, in blocks.
  [[nodiscard]] static Topology random_topology(std::size_t ranks, Random& random);

  using Deliver = std::function<void(wire::Rank from, wire::Rank to, wire::Message)>;

  /// `wake` is called when a rank's get has ended or its backlog has shrunk.
  Network(Topology topology, std::uint64_t seed, Deliver deliver,
          std::function<void(wire::Rank)> wake);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  [[nodiscard]] wire::Port& port(wire::Rank rank);

  /// Schedules something that a rank does, after a delay that reflects the rank's speed.
  void later(wire::Rank rank, std::function<void()> event);

  void after(std::uint64_t time, wire::Rank rank, std::function<void()> event);

  /// Nothing happens to the rank for so long. What would have then happens in order.
  void pause(wire::Rank rank, std::uint64_t time);
  /// Nothing happens to the rank ever again. Its memory and what it has sent remain.
  void kill(wire::Rank rank);
  [[nodiscard]] bool is_dead(wire::Rank rank) const;

  [[nodiscard]] std::uint64_t now() const { return now_; }

  /// Runs until nothing more can happen.
  void run();

  /// The most bytes that the rank ever had on their way out, and on their way in at its request.
  [[nodiscard]] std::size_t peak_backlog(wire::Rank rank) const;
  [[nodiscard]] std::size_t peak_intake(wire::Rank rank) const;

  /// A digest of every message and its time.
  [[nodiscard]] std::uint64_t trace() const { return trace_; }

 private:
  class RankPort;

  struct Event {
    std::optional<wire::Rank> rank;  // To whom it happens, if it must wait for a pause.
    std::function<void()> action;
  };

  [[nodiscard]] std::uint64_t delay(std::uint64_t typical);

  Topology topology_;
  Random random_;
  Deliver deliver_;
  std::function<void(wire::Rank)> wake_;
  std::vector<std::unique_ptr<RankPort>> ports_;
  std::multimap<std::uint64_t, Event> events_;  // Equal times keep their order.
  std::uint64_t now_ = 0;
  std::uint64_t trace_ = 0;
  std::string last_notice_;
};

}  // namespace shardwell::test
