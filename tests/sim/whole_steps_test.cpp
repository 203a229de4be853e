// Kills a worker of standing servers before each message of a job in turn. Every ps must apply all
// of each step or none of it, and the other workers must do what was not done.

#include <gmock/gmock.h>

#include <numeric>

#include "tests/sim/cluster.h"
#include "tests/sim/program.h"

namespace shardwell::test {
namespace {

constexpr std::size_t kServers = 2;
constexpr std::size_t kWorkers = 3;
constexpr std::uint64_t kTasks = 6;
constexpr std::size_t kSize = 10'000;  // On both servers, and more than a bucket.
constexpr wire::Rank kVictim = kServers + 1;

client::TypedBuffer lent(const std::vector<float>& values) {
  return client::TypedBuffer(Buffer<const float>(values));
}

bool are_all_equal(const std::vector<float>& values) {
  return std::ranges::count(values, values.front()) == std::ssize(values);
}

/// Each task adds 1 to a tensor and to rows, and gives all weights one gradient.
Program work(client::Client& client, bool reads_means, int& checks) {
  const auto weights = client.declare(store::tensor_spec("w", {kSize}, {.optimizer = Sgd{}}), {});
  const auto done = client.declare(store::tensor_spec("done", {kSize}, {}), {});
  const auto table = client.declare(store::table_spec("rows", 1, {.init = Constant{0}}), {});
  co_yield table;

  const std::vector<float> ones(kSize, 1);
  const std::vector trained{&weights->variable()};
  std::vector<float> values(kSize);
  std::vector<std::uint64_t> ids(16);
  std::iota(ids.begin(), ids.end(), 0);
  for (;;) {
    const auto take = client.take({"tasks", kTasks, 1});
    co_yield take;
    const Work task = take->reply().work;
    if (task.size() == 0) break;
    co_yield client.pull(weights->variable(), values);
    client.open_step(1);
    co_yield client.push(weights->variable(), wire::PushKind::gradient, lent(ones));
    co_yield client.push(done->variable(), wire::PushKind::add, lent(ones));
    co_yield client.push(table->variable(), wire::PushKind::add, ids,
                         std::span(ones).first(ids.size()));
    if (reads_means) co_yield client.mean_gradients(trained);
    client.complete({"tasks", task});
    co_yield client.commit();
  }

  // Large enough to be spread, so that the victim also dies in the middle of a collective.
  values = ones;
  co_yield client.collective({wire::CollectiveKind::all_reduce, wire::ElementType::float32},
                             std::as_bytes(std::span(values)),
                             std::as_writable_bytes(std::span(values)));
  EXPECT_GE(std::ranges::min(values), kWorkers - 1);

  co_yield client.pull(weights->variable(), values);
  EXPECT_TRUE(are_all_equal(values));
  co_yield client.pull(done->variable(), values);
  EXPECT_TRUE(are_all_equal(values) && values.front() == kTasks);
  values.resize(ids.size());
  co_yield client.pull(table->variable(), ids, true, values);
  EXPECT_THAT(values, ::testing::Each(kTasks));
  ++checks;
}

/// Returns false if the job was over before that message.
bool kill_before(std::uint64_t message, Mode mode, std::uint64_t seed) {
  std::vector<wire::Roster::RankInfo> members(kServers + kWorkers, {Role::worker, "host"});
  std::fill_n(members.begin(), kServers, wire::Roster::RankInfo{Role::ps, "host"});
  Network::Topology topology{std::vector<std::uint32_t>(members.size())};
  std::iota(topology.hosts.begin(), topology.hosts.end(), 0);
  Cluster cluster(members, topology,
                  {.mode = mode, .staleness = {}, .buffer_bytes = 1U << 20U, .is_elastic = true},
                  seed);

  int checks = 0;
  int victims_checks = 0;
  std::deque<Program> programs;
  for (const wire::Rank rank : cluster.roster().workers()) {
    const Program& program =
        programs.emplace_back(work(*cluster.member(rank).client(), rank == kServers,
                                   rank == kVictim ? victims_checks : checks));
    cluster.set_program(rank, [&program] { return program.advance(); });
  }
  Random random(seed);
  std::uint64_t seen = 0;
  cluster.watch_messages([&](wire::Rank /*to*/, wire::Message& /*message*/) {
    if (seen++ != message) return;
    cluster.network().kill(kVictim);
    // Each server notices by itself, and then drops what is still on its way.
    for (const wire::Rank ps : cluster.roster().ps()) {
      cluster.network().after(random.below(2000), ps, [&cluster, ps] {
        cluster.member(ps).server()->lose(cluster.roster().worker_at(kVictim), "it was killed");
        cluster.wake(ps);
      });
    }
  });
  cluster.network().run();
  EXPECT_THAT(cluster.reports(), ::testing::IsEmpty());
  EXPECT_EQ(checks, kWorkers - 1);
  return seen > message;
}

TEST(WholeSteps, AWorkerMayDieAtAnyPoint) {
  for_each_seed(3, [](std::uint64_t seed) {
    for (const Mode mode : {Mode::sync, Mode::async}) {
      std::uint64_t message = 0;
      for (; kill_before(message, mode, seed); ++message)
        ASSERT_FALSE(HasFailure()) << "killed before message " << message << " of seed " << seed;
      EXPECT_GT(message, 100);
    }
  });
}

}  // namespace
}  // namespace shardwell::test
