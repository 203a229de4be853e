// Tables through the public API.

#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/job/layouts.h"
#include "tests/support/errors.h"
#include "tests/support/floats.h"
#include "tests/support/random.h"
#include "tests/support/sequential.h"

namespace shardwell::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using IdList = std::vector<std::uint64_t>;

SHARDWELL_LAYOUT_SUITE(Tables);

std::vector<float> pulled(const Table& table, const IdList& ids) {
  std::vector<float> rows(ids.size() * table.width(), NAN);
  table.pull(ids, rows);
  return rows;
}

std::vector<float> looked_up(const Table& table, const IdList& ids) {
  std::vector<float> rows(ids.size() * table.width(), NAN);
  table.lookup(ids, rows);
  return rows;
}

StepResult commit_rows(Worker& worker, const Table& table, const IdList& ids, float value = 1) {
  Step step = worker.step(1);
  step.push(table, ids, std::vector(ids.size() * table.width(), value));
  return step.commit();
}

IdList counting(std::size_t count, std::uint64_t first = 0, std::uint64_t stride = 1) {
  IdList ids(count);
  for (std::size_t i = 0; i < count; ++i) ids[i] = first + i * stride;
  return ids;
}

constexpr std::size_t kWidth = 9;
constexpr std::size_t kIds = 12'000;

TableOptions choosy_adam() { return {.optimizer = Adam{}, .admit_after = 2, .evict_after = 2}; }

/// Three steps, and what they make of a table in one process without a protocol.
struct Rehearsal {
  Rehearsal(int workers, double clip_norm) {
    Sequential sequential(0, clip_norm);
    sequential.declare(store::table_spec("t", kWidth, choosy_adam()));
    Random random(1);
    for (std::vector<Sequential::Share>& shares : steps) {
      shares.resize(static_cast<std::size_t>(workers));
      for (Sequential::Share& share : shares) {
        share.samples = random.between(1, 9);
        IdList ids(random.between(4000, 9000));
        for (std::uint64_t& id : ids) id = random.below(kIds);
        share.rows["t"] = {{ids, random.floats(ids.size() * kWidth)}};
      }
      sequential.step(shares);
    }
    rows = sequential.table("t").pull(counting(kIds));
    size = sequential.table("t").size();
  }

  std::array<std::vector<Sequential::Share>, 3> steps;
  std::vector<float> rows;
  std::size_t size = 0;
};

void expect_sequential_bits(Worker& worker, double clip_norm) {
  // A rehearsal costs more than the job, and serves every transport.
  static std::map<std::pair<int, double>, Rehearsal> rehearsals;
  const Rehearsal& expected =
      rehearsals.try_emplace({worker.count(), clip_norm}, worker.count(), clip_norm).first->second;

  const Table table = worker.table("t", kWidth, choosy_adam());
  for (const std::vector<Sequential::Share>& shares : expected.steps) {
    const Sequential::Share& own = shares[static_cast<std::size_t>(worker.index())];
    Step step = worker.step(own.samples);
    step.push(table, own.rows.at("t")[0].ids, own.rows.at("t")[0].gradients);
    step.commit();
  }
  EXPECT_TRUE(pulled(table, counting(kIds)) == expected.rows);
  EXPECT_EQ(table.size(), expected.size);
}

TEST_P(Tables, SyncTrainingGivesTheBitsOfOneProcess) {
  job([](Worker& worker) { expect_sequential_bits(worker, 0); });
  job({.clip_norm = 1, .buffer_bytes = 1U << 20U},
      [](Worker& worker) { expect_sequential_bits(worker, 1); });
}

TEST_P(Tables, AnIdFiveTimesInOnePushIsSummedUpdatedOnceAndTravelsOnce) {
  job([](Worker& worker) {
    const Table table =
        worker.table("t", 1, {Constant{}, Adagrad{.lr = 1, .initial_accumulator = 75}});
    commit_rows(worker, table, {7, 7, 7, 7, 7});
    EXPECT_THAT(pulled(table, {7, 7}), AllNear(-5.0F / 10, 1e-6F));
    std::uint64_t bytes_in = 0;
    for (const ShardStats& shard : worker.shards()) bytes_in += shard.bytes_in;
    EXPECT_EQ(bytes_in, 24 * worker.count());
  });
}

TEST_P(Tables, ErasedRowsReadAsNewAndTheirMemoryServesOthers) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 1, {Constant{3}, Sgd{.lr = 1}});
    const IdList ids = counting(50);
    commit_rows(worker, table, ids);
    pulled(table, ids);  // It remembers the rows' numbers, which other rows are about to get.
    Step step = worker.step(0);
    step.erase(table, counting(100, 1));
    step.commit();
    EXPECT_EQ(table.size(), 1U);
    commit_rows(worker, table, counting(49, 1000), 2);
    commit_rows(worker, table, ids);
    EXPECT_THAT(pulled(table, counting(49, 1)), AllNear(2, 1e-6F));
    EXPECT_THAT(pulled(table, counting(49, 1000)), AllNear(1, 1e-6F));
  });
}

TEST_P(Tables, ReadsMakeNoRowsAndALookupGivesZerosForThoseMissing) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 2, {Constant{3}, Sgd{.lr = 1}});
    EXPECT_THAT(pulled(table, {0, ~std::uint64_t{0}}), Each(3));
    EXPECT_THAT(pulled(table, {}), ElementsAre());
    EXPECT_EQ(table.size(), 0U);
    commit_rows(worker, table, {0});
    EXPECT_THAT(looked_up(table, {1, 0}),
                ElementsAre(0, 0, FloatNear(2, 1e-6F), FloatNear(2, 1e-6F)));
    EXPECT_EQ(table.size(), 1U);
  });
}

TEST_P(Tables, APrefetchIsOneStepOldAndSignedIdsAreTheirBits) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 1, {Constant{}});
    std::vector<float> before(1, NAN);
    Handle prefetch = table.pull_async(std::vector<std::int64_t>{-1}, before);
    Step step = worker.step(1);
    step.add(table, IdList{~std::uint64_t{0}}, std::vector{1.0F});
    step.commit();
    prefetch.wait();
    EXPECT_EQ(before[0], 0);
    table.pull(std::vector<std::int64_t>{-1}, before);
    EXPECT_EQ(before[0], static_cast<float>(worker.count()));
  });
}

TEST_P(Tables, TheLowestWorkersLastAssignmentWinsAndNeedsNoAdmission) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 1, {.admit_after = 100});
    const auto own = static_cast<float>(worker.index());
    Step step = worker.step(1);
    step.assign(table, IdList{5, 6, 6}, std::vector{own + 10, own + 20, own + 30});
    step.assign(table, IdList{5}, std::vector{own + 40});
    step.commit();
    EXPECT_THAT(pulled(table, {5, 6, 7}), ElementsAre(40, 30, 0));
  });
}

TEST_P(Tables, AScanVisitsEachRowOnceInKeyOrder) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 3, {.optimizer = Sgd{}});
    IdList ids = counting(25'000);
    commit_rows(worker, table, worker.is_chief() ? ids : IdList{});
    if (!worker.is_chief()) return;
    IdList seen;
    std::vector<float> rows;
    table.scan([&](auto some_ids, auto some_rows) {
      seen.insert(seen.end(), some_ids.begin(), some_ids.end());
      rows.insert(rows.end(), some_rows.begin(), some_rows.end());
    });
    std::ranges::sort(ids, {}, [](std::uint64_t id) { return row_key(id); });
    EXPECT_TRUE(seen == ids);
    EXPECT_TRUE(rows == pulled(table, ids));
  });
}

TEST_P(Tables, IdsThatAreAllMultiplesOfThePsCountLoadEveryPsEvenly) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 4, {.optimizer = Adagrad{}});
    const IdList ids = counting(15'000, 0, static_cast<std::uint64_t>(worker.ps_count()) * 1024);
    commit_rows(worker, table, ids);
    pulled(table, ids);
    worker.barrier();
    const std::vector<ShardStats> shards = worker.shards();
    for (const auto figure : {&ShardStats::rows, &ShardStats::bytes_in, &ShardStats::bytes_out}) {
      double mean = 0;
      for (const ShardStats& shard : shards)
        mean += static_cast<double>(shard.*figure) / worker.ps_count();
      EXPECT_GT(mean, 1000);
      for (const ShardStats& shard : shards)
        EXPECT_NEAR(static_cast<double>(shard.*figure), mean, mean / 10);
    }
  });
}

TEST_P(Tables, EachAsyncPushIsAppliedOnceAndNoRowIsTorn) {
  job({.mode = Mode::async}, [](Worker& worker) {
    const Table table = worker.table("t", 32, {Constant{}, Sgd{.lr = 1}});
    const IdList ids = counting(500);
    for (int commits = 1; commits <= 5; ++commits) {
      commit_rows(worker, table, ids, -1);
      const std::vector<float> rows = pulled(table, ids);
      for (std::size_t i = 0; i < rows.size(); i += 32) {
        ASSERT_TRUE(rows[i] >= static_cast<float>(commits) && rows[i] == rows[i + 31]);
      }
    }
    worker.barrier();
    EXPECT_THAT(pulled(table, ids), AllNear(5 * worker.count(), 0.0F));
  });
}

TEST_P(Tables, WrongCallsAndNanSayWhyAndChangeNothing) {
  job([](Worker& worker) {
    constexpr auto kUsage = ErrorCategory::usage;
    const Table table = worker.table("t", 2, {.optimizer = RmsProp{}});
    EXPECT_THAT([&] { return worker.table("t", 3); }, Fails(kUsage, "of width 3", "of width 2"));
    EXPECT_THAT([&] { return worker.tensor("t", {2}); }, Fails(kUsage, "[2]", "a table"));
    EXPECT_THAT([&] { return worker.table("t", 2, {.optimizer = RmsProp{.centered = true}}); },
                Fails(kUsage, "optimizer state"));
    EXPECT_THAT([&] { return worker.table("u", 0); }, Fails(kUsage, "1 to 65536 floats"));
    EXPECT_THAT([&] { return worker.tensor("u", {1}, {.optimizer = RowwiseAdagrad{}}); },
                Fails(kUsage, "is for tables"));
    std::vector<float> three(3);
    EXPECT_THAT([&] { table.pull(IdList{1, 2}, three); }, Fails(kUsage, "3 floats for 2 ids"));

    const StepResult result = commit_rows(worker, table, {1}, worker.is_chief() ? NAN : 1);
    EXPECT_THAT(result.reason, AllOf(HasSubstr("worker 0"), HasSubstr("NaN to \"t\"")));
    EXPECT_EQ(table.size(), 0U);
  });
}

}  // namespace
}  // namespace shardwell::test
