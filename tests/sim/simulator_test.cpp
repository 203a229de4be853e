// Runs made-up jobs on the real client and server. SHARDWELL_SIM_SEED replays one seed, and
// SHARDWELL_SIM_SEEDS sets how many are tried.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "server/server.h"
#include "store/overloaded.h"
#include "tests/sim/actor.h"

namespace shardwell::test {
namespace {

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed)
      : scenario_(seed),
        roster_(scenario_.members),
        referee_(scenario_),
        network_(
            scenario_.topology, seed,
            [this](wire::Rank from, wire::Rank to, wire::Message m) {
              deliver(from, to, std::move(m));
            },
            [this](wire::Rank rank) { wake(rank); }),
        ranks_(roster_.size()) {
    for (wire::Rank rank = 0; rank < roster_.size(); ++rank) {
      const wire::Context context{network_.port(rank), roster_, scenario_.settings, rank, crew_};
      Process& process = ranks_[rank];
      if (roster_.role(rank) != Role::worker)
        process.server.emplace(context, std::uint64_t{1} << 30U);
      if (roster_.role(rank) != Role::ps) {
        process.actor.emplace(scenario_, roster_.worker_at(rank), process.client.emplace(context),
                              referee_);
      }
      wake(rank);
    }
  }

  /// Returns a digest of all that happened.
  std::uint64_t run() {
    network_.run();
    for (wire::Rank rank = 0; rank < roster_.size(); ++rank) {
      if (!ranks_[rank].stopped) throw Violation(roster_.describe(rank) + " hangs");
      if (roster_.role(rank) == Role::ps) check_memory(rank);
    }
    return network_.trace();
  }

 private:
  struct Process {
    std::optional<server::Server> server;
    std::optional<client::Client> client;
    std::optional<Actor> actor;
    bool scheduled = false;
    bool stopped = false;
  };

  void deliver(wire::Rank from, wire::Rank to, wire::Message message) {
    Process& process = ranks_[to];
    if (!roster_.talk(from, to)) throw Violation("two workers talk to each other");
    if (process.stopped) throw Violation("a message reaches a rank that has stopped");
    std::visit(store::Overloaded{
                   [&](wire::Reply& reply) { process.client->receive(from, reply); },
                   [&](wire::Stop& /*stop*/) { stop(process); },
                   [&](wire::Abort& abort) { throw Violation(abort.message); },
                   [&](wire::Round& /*round*/) { throw Violation("a round without GPUs"); },
                   [&](auto& other) { process.server->receive(from, std::move(other)); },
               },
               message);
    wake(to);
  }

  void stop(Process& process) {
    process.stopped = true;
    for (const Process& any : ranks_) {
      if (any.actor && !any.actor->has_ended()) throw Violation("the job ends before a worker has");
    }
  }

  /// One call at a time, so that other ranks' events fall in between.
  void wake(wire::Rank rank) {
    if (std::exchange(ranks_[rank].scheduled, true)) return;
    network_.later(rank, [this, rank] {
      Process& process = ranks_[rank];
      process.scheduled = false;
      bool worked = process.server && process.server->advance();
      worked |= process.client && process.client->advance();
      worked |= process.actor && process.actor->advance();
      if (worked) wake(rank);
    });
  }

  void check_memory(wire::Rank rank) const {
    constexpr std::uint64_t kLastPieceAndControl = 5 * store::kPieceElements;
    const wire::Settings& settings = scenario_.settings;
    if (network_.peak_intake(rank) > settings.gradient_budget() ||
        network_.peak_backlog(rank) >
            settings.reply_budget() + settings.collective_budget() + kLastPieceAndControl) {
      throw Violation(fmt::format("{} had {} bytes coming in and {} going out",
                                  roster_.describe(rank), network_.peak_intake(rank),
                                  network_.peak_backlog(rank)));
    }
  }

  store::Crew crew_;
  Scenario scenario_;
  wire::Roster roster_;
  Referee referee_;
  Network network_;
  std::deque<Process> ranks_;
};

std::optional<std::uint64_t> setting(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::optional(std::stoull(text)) : std::nullopt;
}

TEST(Simulator, ThePromisesHoldForEverySeed) {
  const auto only = setting("SHARDWELL_SIM_SEED");
  const std::uint64_t first = only.value_or(0);
  const std::uint64_t count = only ? 1 : setting("SHARDWELL_SIM_SEEDS").value_or(1000);
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    ASSERT_NO_THROW(Simulation(seed).run()) << "replay with SHARDWELL_SIM_SEED=" << seed;
  }
}

TEST(Simulator, ASeedReplaysExactly) {
  EXPECT_EQ(Simulation(42).run(), Simulation(42).run());
  EXPECT_NE(Simulation(42).run(), Simulation(43).run());
}

}  // namespace
}  // namespace shardwell::test
