#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "cluster/memory.h"
#include "store/optimizers.h"
#include "store/table/table_shard.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

using store::Key;
using store::KeyIndex;

TEST(RowKey, IsSplitMix64AndCanBeUndone) {
  EXPECT_EQ(row_key(0x9E3779B97F4A7C15), 0xE220A8397B1DCDAF);  // Its first output from seed 0.
  Random random(1);
  for (int i = 0; i < 1000; ++i) {
    const std::uint64_t id = random.bits() >> random.below(64);
    ASSERT_EQ(store::id_of(row_key(id)), id);
  }
}

TEST(KeyGroups, AgreeWithAnOrderedMapHoweverTheKeysBunch) {
  Random random(2);
  store::UniqueKeys groups;
  for (int round = 0; round < 200; ++round) {
    std::vector<Key> list(random.one_in(10) ? random.below(3) : random.below(3000));
    const std::uint64_t shift = random.below(64);
    std::map<Key, std::vector<std::uint32_t>> expected;
    for (std::uint32_t place = 0; place < list.size(); ++place) {
      list[place] = random.bits() >> (random.one_in(500) ? 0 : shift);
      expected[list[place]].push_back(place);
    }
    groups.assign(list);
    ASSERT_EQ(groups.keys().size(), expected.size());
    for (std::size_t g = 0; const auto& [key, places] : expected) {
      ASSERT_EQ(groups.keys()[g], key);
      for (const std::uint32_t place : places) ASSERT_EQ(groups.groups()[place], g);
      ++g;
    }
  }
}

TEST(KeyIndex, AgreesWithAnOrderedMapThroughSplitsAndErasures) {
  Random random(3);
  KeyIndex index;
  std::map<Key, std::uint32_t> expected;
  for (std::uint32_t value = 1; value < 200'000; ++value) {
    const Key key = row_key(random.below(100'000));
    KeyIndex::Slot& slot = index.find(index.leaf_of(key), key);
    ASSERT_EQ(slot.value, expected.contains(key) ? expected[key] : 0);
    if (expected.erase(key) > 0) {
      index.erase(slot);
      continue;
    }
    if (index.is_full(index.leaf_of(key))) index.split(index.leaf_of(key), key);
    index.insert(index.leaf_of(key), {key, expected[key] = value});
  }
  EXPECT_EQ(index.size(), expected.size());
  EXPECT_GT(index.leaves(), 5U);
}

/// A shard, and steps that push the same gradient to a run of ids.
struct Bench {
  Bench(std::size_t width, const TableOptions& options,
        std::uint64_t limit = std::uint64_t{1} << 40U)
      : spec(store::table_spec("items", width, options)), budget{limit}, shard(spec, 0, budget) {}

  static std::vector<Key> keys_of(std::uint64_t first, std::size_t count) {
    std::vector<Key> keys(count);
    for (Key& key : keys) key = row_key(first++);
    store::UniqueKeys groups;
    groups.assign(keys);
    return {groups.keys().begin(), groups.keys().end()};
  }

  void step(std::uint64_t first, std::size_t count) {
    ++steps;
    shard.update(std::array{store::SparseRows{keys_of(first, count),
                                              std::vector(count, store::RowMetadata{1}),
                                              std::vector(count * shard.width(), 1.0F)}},
                 {store::rule_for(spec.config, steps, steps)}, threads);
    shard.end_step();
  }

  std::vector<float> rows(std::uint64_t first, std::size_t count) {
    std::vector<float> values(count * shard.width());
    shard.read(keys_of(first, count), false, values.data(), nullptr, threads);
    return values;
  }

  store::VariableSpec spec;
  store::MemoryBudget budget;
  store::TableShard shard;
  store::TaskRunner threads;
  std::uint64_t steps = 0;
};

TEST(TableShard, AdamOnTenOfTenMillionRowsChangesThoseAlone) {
  constexpr std::size_t kRows = 10'000'000;
  constexpr std::size_t kRun = 500'000;
  Bench table(1, {Constant{}, Adam{}});
  for (std::size_t first = 0; first < kRows; first += kRun) table.step(first, kRun);
  const auto digest = [&] {
    double sum = 0;
    for (std::size_t first = 10; first < kRows; first += kRun) {
      for (const float value : table.rows(first, kRun)) sum += static_cast<double>(value);
    }
    return sum;
  };
  const double others = digest();  // Their momentum is not zero, so a dense Adam would move them.
  const std::uint64_t bytes = table.shard.bytes();
  const float before = table.rows(0, 1)[0];

  table.step(0, 10);
  EXPECT_THAT(table.rows(0, 10), ::testing::Each(::testing::Lt(before)));
  EXPECT_EQ(digest(), others);
  EXPECT_EQ(table.shard.bytes(), bytes);
  EXPECT_EQ(table.shard.count_rows(), kRows);
}

TEST(TableShard, RowsOf16BitsTakeHalfTheRoomAndSaturate) {
  Bench table(16, {.init = Constant{-60'000},
                   .optimizer = RowwiseAdagrad{.lr = 10'000},
                   .storage = Storage::float16});
  const std::uint64_t empty = table.shard.bytes();
  table.step(0, 100);
  EXPECT_EQ(table.shard.bytes() - empty, 100 * (32 + 4));
  EXPECT_THAT(table.rows(0, 100), ::testing::Each(-65'504));
}

TEST(Rounding, AtRandomIsUnbiasedForSmallAndLargeValues) {
  for (const auto format : {kernels::Format::float16, kernels::Format::bfloat16}) {
    for (const float value : {0.0F, -3.1e-8F, 5.3e-6F, 0.1F, -999.9F}) {
      std::vector<float> values(40'000, value);
      std::vector<std::uint16_t> bits(values.size());
      kernels::round_to(format, values, 7, bits.data());
      kernels::widen(format, bits.data(), values);
      const auto [low, high] = std::ranges::minmax(values);
      EXPECT_LE(high - low, std::max(0x1p-24F, std::abs(value) * 0x1p-7F));
      EXPECT_NEAR(std::reduce(values.begin(), values.end(), 0.0) / 40'000, value,
                  (high - low) / 100);
    }
  }
}

TEST(TableShard, OldRowsGiveTheirMemoryToNewOnes) {
  Bench table(8, {.optimizer = Sgd{}, .evict_after = 8});
  for (std::uint64_t step = 0; step < 200; ++step) table.step(step * 2000, 2000);
  EXPECT_LT(table.shard.bytes(), 3 * 16'000 * (32 + 28));
  EXPECT_EQ(table.budget.used(), table.shard.bytes());
  EXPECT_EQ(table.shard.count_rows(), 16'000U);
}

TEST(TableShard, AtItsLimitItSaysSoOrEvictsTheLongestUnused) {
  static constexpr std::uint64_t kLimit = 2U << 20U;
  const auto flood = [](Bench& table) {
    for (std::uint64_t step = 1; step <= 100; ++step) {
      table.step(0, 100);
      table.step(step * 1000, 1000);
      ASSERT_LE(table.shard.bytes(), kLimit);
    }
  };
  Bench strict(16, {Constant{}, Sgd{.lr = 1}}, kLimit);
  EXPECT_THAT([&] { flood(strict); },
              Fails(ErrorCategory::storage, "\"items\" is full", "2.0 MiB"));

  Bench lenient(16, {.init = Constant{}, .optimizer = Sgd{.lr = 1}, .evict_when_full = true},
                kLimit);
  flood(lenient);
  EXPECT_THAT(lenient.rows(0, 100), ::testing::Each(-100));
  EXPECT_THAT(lenient.rows(95'000, 6000), ::testing::Each(-1));
  EXPECT_THAT(lenient.rows(1000, 10'000), ::testing::Each(0));
  EXPECT_THAT([&] { lenient.step(0, 100'000); }, Fails(ErrorCategory::storage, "One step's rows"));

  Bench counts(16, {.optimizer = Sgd{}, .admit_after = 9, .evict_when_full = true}, kLimit / 4);
  flood(counts);
  EXPECT_EQ(counts.shard.count_rows(), 100U);
}

TEST(TableShard, InitialRowsThatCannotFitAreRefusedAtOnce) {
  Bench table(16, {.optimizer = Sgd{}}, 2U << 20U);
  EXPECT_THAT([&] { table.shard.create_rows(std::uint64_t{1} << 60U, {}); },
              Fails(ErrorCategory::storage, "initial rows of \"items\"", "memory limit"));
  EXPECT_EQ(table.shard.count_rows(), 0U);
}

TEST(TableShard, ALoadInKeyOrderThatOverflowsLeavesRoomInEveryRange) {
  Bench table(4, {.init = Constant{}, .optimizer = Sgd{.lr = 1}, .evict_when_full = true},
              4U << 20U);
  const std::vector<Key> keys = Bench::keys_of(0, 400'000);
  for (std::size_t first = 0; first < keys.size(); first += 1000) {
    table.shard.update(std::array{store::SparseRows{std::span(keys).subspan(first, 1000),
                                                    std::vector(1000, store::RowMetadata{1}),
                                                    std::vector(4000, 1.0F)}},
                       {kernels::AssignRule{}}, table.threads);
    table.shard.end_step();
  }
  table.step(1'000'000, 20'000);
  EXPECT_THAT(table.rows(1'000'000, 20'000), ::testing::Each(-1));
  EXPECT_LE(table.shard.bytes(), 4U << 20U);
}

TEST(TableShard, OneNewRowEvictsFewOthersEvenIfAllAreOfOneAge) {
  Bench table(64, {.optimizer = Sgd{}, .evict_when_full = true},
              2 * KeyIndex::kLeafBytes + 256'000);
  table.step(0, 1000);
  table.step(1000, 1);
  EXPECT_THAT(table.shard.count_rows(), ::testing::AllOf(::testing::Gt(900), ::testing::Le(1000)));
}

TEST(FreeMemory, IsTheLeastThatTheHostAndEachEnclosingCgroupHaveLeft) {
  std::map<std::string, std::string> files{
      {"/proc/meminfo", "MemTotal: 9 kB\nMemAvailable: 8 kB\n"}};
  const auto free = [&] {
    return cluster::free_memory([&](const std::string& path) {
      return files.contains(path) ? std::optional(files[path]) : std::nullopt;
    });
  };
  EXPECT_EQ(free(), 8192U);

  files["/proc/self/cgroup"] = "0::/job/step/task\n";
  files["/sys/fs/cgroup/job/step/task/memory.max"] = "max\n";
  files["/sys/fs/cgroup/job/memory.max"] = "5000\n";
  files["/sys/fs/cgroup/job/memory.stat"] = "anon 900\nfile 3000\nshmem 100\n";
  EXPECT_EQ(free(), 4000U);

  files["/proc/self/cgroup"] = "5:cpu:/\n4:memory:/docker/abc\n0::/\n";
  files["/sys/fs/cgroup/memory/memory.limit_in_bytes"] = "3000\n";
  files["/sys/fs/cgroup/memory/memory.stat"] = "rss 1\ntotal_rss 500\n";
  EXPECT_EQ(free(), 2500U);
}

}  // namespace
}  // namespace shardwell::test
