// Watches what travels between two hosts in a steady step of a sync job, and when.

#include <gmock/gmock.h>

#include "tests/sim/cluster.h"
#include "tests/sim/program.h"

namespace shardwell::test {
namespace {

constexpr std::size_t kBucket = 1U << 18U;  // In floats.

/// Colocated workers, each of which stops where the test tells it to.
class TwoHosts {
 public:
  TwoHosts(std::size_t workers_on_each, bool lends, bool has_lone_steps = false)
      : cluster_({2 * workers_on_each, {Role::colocated, "host"}}, topology(workers_on_each), {},
                 1) {
    for (const wire::Rank rank : cluster_.roster().workers()) {
      const Program& program = programs_.emplace_back(
          train(*cluster_.member(rank).client(), lends, has_lone_steps, rank));
      cluster_.set_program(rank, [&program] { return program.advance(); });
    }
    cluster_.watch_messages([this](wire::Rank /*to*/, wire::Message& message) { count(message); });
  }

  /// Lets every worker go on to its next stop, and returns the floats that crossed meanwhile.
  std::uint64_t run() {
    floats_ = 0;
    std::exchange(stop_, std::make_shared<Stop>())->lift();
    for (const wire::Rank rank : cluster_.roster().workers()) cluster_.wake(rank);
    cluster_.network().run();
    return floats_;
  }

 private:
  struct Stop : client::Operation {
    Stop() : Operation(client::Ordering::local) {}
    void lift() { finish(); }
  };

  static Network::Topology topology(std::size_t ranks_on_each) {
    std::vector<std::uint32_t> hosts(ranks_on_each, 0);
    hosts.resize(2 * ranks_on_each, 1);
    return {hosts};
  }

  /// Stops before each commit, and after the pull that follows it.
  Program train(client::Client& client, bool lends, bool has_lone_steps, wire::Rank rank) {
    const auto declare =
        client.declare(store::tensor_spec("w", {kBucket}, {.optimizer = Adam{}}), {});
    co_yield declare;
    client::DeclaredVariable& tensor = declare->variable();
    std::vector<float> values(kBucket);
    for (;;) {
      if (has_lone_steps && rank == 0) {
        client.open_step(0);
        co_yield client.commit();
      }
      if (has_lone_steps) co_yield client.collective({}, {}, {});
      co_yield client.pull(tensor, values);
      co_yield stop_;
      client.open_step(1);
      if (lends) {
        std::ranges::fill(client.lend_gradient(tensor, {}).first.span(), 1.0F);
        client.mark_ready(tensor);
      } else {
        client.push(tensor, wire::PushKind::gradient,
                    client::TypedBuffer(Buffer<const float>(values)));
      }
      EXPECT_TRUE(client.needs_progress());
      co_yield stop_;
      co_yield client.commit();
    }
  }

  void count(const wire::Message& message) {
    if (const auto* const push = body_of<wire::Request, wire::PushChunk>(message))
      floats_ += push->values.size();
    if (const auto* const pull = body_of<wire::Reply, wire::PullChunk>(message))
      floats_ += pull->size();
  }

  Cluster cluster_;
  std::deque<Program> programs_;
  std::shared_ptr<Stop> stop_ = std::make_shared<Stop>();
  std::uint64_t floats_ = 0;
};

TEST(Streaming, AllTravelsBeforeTheCommitAndOnceForEachHost) {
  for (const std::size_t workers_on_each : {1U, 2U, 4U, 8U}) {
    for (const bool lends : {false, true}) {
      TwoHosts job(workers_on_each, lends);
      for (int stop = 0; stop < 3; ++stop) job.run();
      // Each host sends half of the gradient and half of the weights.
      EXPECT_EQ(job.run(), 2 * kBucket) << workers_on_each;
      EXPECT_EQ(job.run(), 0) << workers_on_each;
    }
  }
}

TEST(Streaming, AStepWithoutSamplesOfOneWorkerDoesNotInterruptIt) {
  TwoHosts job(1, false, true);
  for (int stop = 0; stop < 3; ++stop) job.run();
  EXPECT_EQ(job.run(), 2 * kBucket);
  EXPECT_EQ(job.run(), 0) << "that step has changed no weight, so none travels again";
}

/// Runs the program that `make(client, rank)` gives each worker, to its end.
template <class Make>
void run_on_workers(Cluster& cluster, Make make) {
  std::deque<Program> programs;
  for (const wire::Rank rank : cluster.roster().workers()) {
    const Program& program = programs.emplace_back(make(*cluster.member(rank).client(), rank));
    cluster.set_program(rank, [&program] { return program.advance(); });
    cluster.wake(rank);
  }
  cluster.network().run();
}

/// In every other step, changes the gradient a few round trips after it was offered.
Program change_mind(client::Client& client, bool lends, float& last_weight) {
  const auto declare =
      client.declare(store::tensor_spec("w", {kBucket}, {.optimizer = Sgd{.lr = 1}}), {});
  co_yield declare;
  client::DeclaredVariable& tensor = declare->variable();
  std::vector<float> values(kBucket);
  const std::vector<float> ones(kBucket, 1);
  for (int step = 0; step < 8; ++step) {
    client.open_step(1);
    for (int write = 1; write <= 1 + step % 2; ++write) {
      if (lends) {
        const auto [buffer, sends] = client.lend_gradient(tensor, {});
        co_yield sends;
        std::ranges::fill(buffer.span(), static_cast<float>(write));
        client.mark_ready(tensor);
      } else {
        co_yield client.push(tensor, wire::PushKind::gradient,
                             client::TypedBuffer(Buffer<const float>(ones)));
      }
      for (int trip = 0; trip < step / 2; ++trip) co_yield client.pull(tensor, values);
    }
    co_yield client.commit();
  }
  co_yield client.pull(tensor, values);
  last_weight = values.back();
}

// The network throws if lent bytes change on their way.
TEST(Streaming, AGradientIsNotOverwrittenWhileItIsBeingSent) {
  for_each_seed(20, [](std::uint64_t seed) {
    Cluster cluster({2, {Role::colocated, "host"}}, {{0, 1}}, {}, seed);
    std::array<float, 2> weights{};
    run_on_workers(cluster, [&](client::Client& client, wire::Rank rank) {
      return change_mind(client, seed % 2 == 0, weights.at(rank));
    });
    EXPECT_THAT(weights, ::testing::Each(-12.0F));
  });
}

/// Before each step another passes, and the pull after that is still under way at the next offer.
Program pull_during_offers(client::Client& client, std::vector<float>& seen) {
  const auto declare =
      client.declare(store::tensor_spec("w", {kBucket}, {.optimizer = Sgd{.lr = 1}}), {});
  co_yield declare;
  std::vector<float> values(kBucket);
  const std::vector<float> ones(kBucket, 1);
  for (int step = 0; step < 5; ++step) {
    client.open_step(0);
    co_yield client.commit();
    client.pull(declare->variable(), values);
    client.open_step(1);
    client.push(declare->variable(), wire::PushKind::gradient,
                client::TypedBuffer(Buffer<const float>(ones)));
    co_yield client.commit();
    EXPECT_EQ(std::ranges::count(values, values.front()), kBucket);
    seen.push_back(values.front());
  }
}

TEST(Streaming, APullDoesNotTakeThePreviewOfTheNextStepForItsOwn) {
  for_each_seed(5, [](std::uint64_t seed) {
    Cluster cluster({2, {Role::colocated, "host"}}, {{0, 1}}, {}, seed);
    std::array<std::vector<float>, 2> seen;
    run_on_workers(cluster, [&](client::Client& client, wire::Rank rank) {
      return pull_during_offers(client, seen.at(rank));
    });
    EXPECT_THAT(seen, ::testing::Each(::testing::ElementsAre(0, -1, -2, -3, -4)));
  });
}

enum class Meeting : std::uint8_t { barrier, large_collective, save, awaited_save };

struct AfterMeeting {
  bool has_met = false;
  float weight = 0;
};

/// Takes some steps that each lower the weights by 1, meets the others, and pulls.
Program meet_and_pull(client::Client& client, int steps, Meeting meeting, AfterMeeting& after) {
  co_yield client.ask<wire::ResumePoint>(wire::GetResumePoint{});
  const auto declare =
      client.declare(store::tensor_spec("w", {kBucket}, {.optimizer = Sgd{.lr = 1}}), {});
  co_yield declare;
  std::vector<float> values(kBucket);
  const std::vector<float> ones(kBucket, 1);
  for (int step = 0; step < steps; ++step) {
    co_yield client.pull(declare->variable(), values);
    client.open_step(1);
    client.push(declare->variable(), wire::PushKind::gradient,
                client::TypedBuffer(Buffer<const float>(ones)));
    co_yield client.commit();
  }
  const auto bytes = std::as_writable_bytes(std::span(values));
  if (meeting == Meeting::barrier) co_yield client.collective({}, {}, {});
  if (meeting == Meeting::large_collective)
    co_yield client.collective({wire::CollectiveKind::broadcast}, bytes, bytes);
  if (meeting == Meeting::save) co_yield client.checkpoint({}, Saving::in_background);
  if (meeting == Meeting::awaited_save) co_yield client.checkpoint({}, Saving::to_the_end);
  after.has_met = true;
  co_yield client.pull(declare->variable(), values);
  after.weight = values.back();
}

TEST(Streaming, WeightsTravelAgainAfterAMeetingOnlyIfStepsWereMissed) {
  for (const Meeting meeting :
       {Meeting::barrier, Meeting::large_collective, Meeting::save, Meeting::awaited_save}) {
    for (const int missed : {0, 1}) {
      SCOPED_TRACE(::testing::Message() << static_cast<int>(meeting) << ", " << missed);
      MemoryFiles files(Cluster::kFolder);
      wire::JobSettings settings;
      settings.checkpoints = {.manual = true};
      Cluster cluster({2, {Role::colocated, "host"}}, {{0, 1}}, settings, 1, &files);
      std::array<AfterMeeting, 2> after;
      bool has_asked = false;
      cluster.watch_messages([&](wire::Rank /*to*/, wire::Message& message) {
        has_asked |=
            after[0].has_met && body_of<wire::Request, wire::ReadChunk>(message) != nullptr;
      });
      run_on_workers(cluster, [&](client::Client& client, wire::Rank rank) {
        return meet_and_pull(client, 3 + (rank == 0 ? 0 : missed), meeting, after.at(rank));
      });
      EXPECT_EQ(has_asked, missed > 0);
      for (const AfterMeeting& each : after)
        EXPECT_EQ(each.weight, static_cast<float>(-3 - missed));
    }
  }
}

}  // namespace
}  // namespace shardwell::test
