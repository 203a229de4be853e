// Runs made-up jobs on the real protocol, and has a referee check all that their workers see.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/sim/actor.h"
#include "tests/sim/cluster.h"

namespace shardwell::test {
namespace {

/// A fault that a test puts into the protocol, to show that the referee sees it.
enum class Bug : std::uint8_t { none, push_applied_twice, staleness_off_by_one };

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed, Bug bug = Bug::none)
      : scenario_(seed),
        referee_(scenario_),
        cluster_(scenario_.members, scenario_.topology, settings_with(bug), seed) {
    for (const wire::Rank rank : cluster_.roster().workers()) {
      Actor& actor = actors_.emplace_back(scenario_, actors_.size(),
                                          *cluster_.member(rank).client(), referee_);
      cluster_.set_program(rank, [&actor] { return actor.advance(); });
    }
    cluster_.watch_messages([this, bug](wire::Rank /*to*/, wire::Message& message) {
      if (std::holds_alternative<wire::Stop>(message) &&
          !std::ranges::all_of(actors_, &Actor::has_ended)) {
        throw Violation("the job ends before a worker has");
      }
      auto* const request = std::get_if<wire::Request>(&message);
      auto* const commit = request != nullptr ? std::get_if<wire::Commit>(&request->body) : nullptr;
      if (bug == Bug::push_applied_twice && commit != nullptr && !commit->pushes.empty()) {
        commit->pushes.push_back(commit->pushes.back());
      }
    });
  }

  /// Returns a digest of all that happened.
  std::uint64_t run() {
    cluster_.network().run();
    if (!cluster_.reports().empty()) throw Error(cluster_.reports().front().error);
    const wire::Roster& roster = cluster_.roster();
    for (wire::Rank rank = 0; rank < roster.size(); ++rank) {
      if (!cluster_.member(rank).is_stopped()) throw Violation(roster.describe(rank) + " hangs");
      if (roster.role(rank) == Role::ps) check_memory(rank);
    }
    return cluster_.network().trace();
  }

 private:
  [[nodiscard]] wire::JobSettings settings_with(Bug bug) const {
    wire::JobSettings settings = scenario_.settings;
    if (bug == Bug::staleness_off_by_one && settings.staleness) ++*settings.staleness;
    return settings;
  }

  void check_memory(wire::Rank rank) {
    constexpr std::uint64_t kLastPieceAndControl = 5 * store::kChunkElements;
    const wire::JobSettings& settings = scenario_.settings;
    const Network& network = cluster_.network();
    constexpr std::uint64_t kFewestBuffers = 5 * store::kChunkElements * sizeof(float);
    if (network.peak_intake(rank) > std::max(settings.gradient_budget(), kFewestBuffers) ||
        network.peak_backlog(rank) >
            settings.reply_budget() + settings.collective_budget() + kLastPieceAndControl) {
      throw Violation(fmt::format("{} had {} bytes coming in and {} going out",
                                  cluster_.roster().describe(rank), network.peak_intake(rank),
                                  network.peak_backlog(rank)));
    }
  }

  Scenario scenario_;
  Referee referee_;
  Cluster cluster_;
  std::deque<Actor> actors_;
};

TEST(Simulator, ThePromisesHoldForEverySeed) {
  for_each_seed(1000, [](std::uint64_t seed) { Simulation(seed).run(); });
}

TEST(Simulator, ASeedReplaysExactly) {
  EXPECT_EQ(Simulation(42).run(), Simulation(42).run());
  EXPECT_NE(Simulation(42).run(), Simulation(43).run());
}

std::string first_violation(Bug bug) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    try {
      Simulation(seed, bug).run();
    } catch (const Violation& violation) {
      return violation.what();
    }
  }
  return "none";
}

TEST(Simulator, FindsAPushThatIsAppliedTwice) {
  EXPECT_THAT(first_violation(Bug::push_applied_twice),
              ::testing::ContainsRegex("commits of worker|differs from"));
}

TEST(Simulator, FindsAStalenessBoundThatIsOffByOne) {
  EXPECT_THAT(first_violation(Bug::staleness_off_by_one), ::testing::HasSubstr("too far ahead"));
}

}  // namespace
}  // namespace shardwell::test
