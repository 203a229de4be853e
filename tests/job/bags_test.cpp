// Pooled lookups and 16-bit rows through the public API.

#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "tests/job/layouts.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

using ::testing::Each;

SHARDWELL_LAYOUT_SUITE(Pooling);

constexpr std::size_t kBagWidth = 21;

/// Bags, some of them empty, whose rows are many times as many as they.
struct RandomBags {
  RandomBags(std::uint64_t seed, std::size_t count, bool is_weighted) {
    Random random(seed);
    while (lengths.size() < count)
      lengths.push_back(static_cast<std::int64_t>(random.one_in(5) ? random.below(3) : 30));
    ids.resize(static_cast<std::size_t>(std::reduce(lengths.begin(), lengths.end())));
    for (std::uint64_t& id : ids) id = random.below(random.one_in(3) ? 10 : 9000);
    if (is_weighted) weights = random.floats(ids.size());
    gradients = random.floats(count * kBagWidth);
  }

  [[nodiscard]] Bags bags() const { return {ids, lengths, weights}; }
  [[nodiscard]] float weight(std::size_t entry) const {
    return weights.empty() ? 1 : weights[entry];
  }

  template <class Visit>
  void for_each_element(Visit visit) const {
    for (std::size_t bag = 0, entry = 0; bag < lengths.size(); ++bag) {
      for (std::int64_t left = lengths[bag]; left > 0; --left, ++entry) {
        for (std::size_t i = 0; i < kBagWidth; ++i)
          visit(bag * kBagWidth + i, entry, entry * kBagWidth + i);
      }
    }
  }

  /// In the one order of addition that every layout keeps.
  [[nodiscard]] std::vector<float> sums_of(const std::vector<float>& rows) const {
    std::vector<std::array<float, 8>> parts(gradients.size());
    for_each_element([&](std::size_t of_bag, std::size_t entry, std::size_t of_row) {
      parts[of_bag][row_key(ids[entry]) >> 61U] += weight(entry) * rows[of_row];
    });
    std::vector<float> sums;
    sums.reserve(parts.size());
    for (const auto& s : parts)
      sums.push_back(((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7])));
    return sums;
  }

  [[nodiscard]] std::vector<float> row_gradients() const {
    std::vector<float> rows(ids.size() * kBagWidth);
    for_each_element([&](std::size_t of_bag, std::size_t entry, std::size_t of_row) {
      rows[of_row] = weight(entry) * gradients[of_bag];
    });
    return rows;
  }

  std::vector<std::uint64_t> ids;
  std::vector<std::int64_t> lengths;
  std::vector<float> weights;
  std::vector<float> gradients;
};

std::vector<float> rows_of(const Table& table, const std::vector<std::uint64_t>& ids) {
  std::vector<float> rows(ids.size() * table.width());
  table.pull(ids, rows);
  return rows;
}

void expect_bits_of_single_rows(Worker& worker) {
  const TableOptions options{.init = Constant{0.25}, .optimizer = Adagrad{}, .admit_after = 2};
  const Table pooled = worker.table("pooled", kBagWidth, options);
  const Table single = worker.table("single", kBagWidth, options);
  for (std::uint64_t round = 0; round < 4; ++round) {
    const RandomBags batch(10 * round + static_cast<std::uint64_t>(worker.index()),
                           round < 2 ? 12 : 200, round % 2 == 1);
    std::vector<float> sums(batch.gradients.size(), NAN);
    pooled.pull_bags_async(batch.bags(), sums).wait();
    EXPECT_TRUE(sums == batch.sums_of(rows_of(single, batch.ids))) << round;

    Step step = worker.step(1 + round);
    for (int times = round == 2 ? 2 : 1; times > 0; --times) {
      step.push_bags(pooled, batch.bags(), batch.gradients);
      step.push(single, batch.ids, batch.row_gradients());
    }
    EXPECT_TRUE(step.commit().accepted);
    EXPECT_TRUE(rows_of(pooled, batch.ids) == rows_of(single, batch.ids)) << round;
  }
}

TEST_P(Pooling, GivesTheSameBitsAsSingleRowsInEveryLayout) {
  job(expect_bits_of_single_rows);
  job({.buffer_bytes = 1U << 20U}, expect_bits_of_single_rows);
}

TEST_P(Pooling, OnlySumsTravelInMessages) {
  if (GetParam().options.transport != Transport::two_sided) GTEST_SKIP() << "rows are shared";
  job([](Worker& worker) {
    const Table table = worker.table("t", kBagWidth);
    const RandomBags batch(1, 100, false);
    std::vector<float> sums(batch.gradients.size());
    table.pull_bags(batch.bags(), sums);
    worker.barrier();
    const std::vector<ShardStats> shards = worker.shards();
    if (!std::has_single_bit(shards.size()) || (worker.is_colocated() && worker.count() == 1))
      return;
    EXPECT_EQ(shards.front().bytes_out,
              sums.size() * sizeof(float) * static_cast<std::size_t>(worker.count()));
  });
}

TEST_P(Pooling, BagsThatDoNotFitAreRefusedAndEmptyOnesAreZeros) {
  job([](Worker& worker) {
    const Table table = worker.table("t", 1, {Constant{3}, Sgd{}});
    const std::vector<std::uint64_t> ids{1, 2};
    std::vector<float> sums(2, NAN);
    const auto pull = [&](const std::vector<std::int64_t>& lengths,
                          const std::vector<float>& weights = {}) {
      return [=, &sums] { table.pull_bags({ids, lengths, weights}, sums); };
    };
    using enum ErrorCategory;
    EXPECT_THAT(pull({1, 0}), Fails(usage, "do not add up to their 2 ids"));
    EXPECT_THAT(pull({3, -1}), Fails(usage, "are negative"));
    EXPECT_THAT(pull({2}), Fails(usage, "2 floats for 1 bags"));
    EXPECT_THAT(pull({1, 1}, {1}), Fails(usage, "1 weights for 2 ids"));
    const std::vector<std::int64_t> empty(2);
    table.pull_bags({{}, empty}, sums);
    EXPECT_THAT(sums, Each(0));
  });
}

TEST_P(Pooling, ANanRejectsTheStepUnlessItsBagIsEmpty) {
  job([](Worker& worker) {
    const Table table = worker.table("t", kBagWidth, {.optimizer = Sgd{}});
    for (const std::int64_t length : {0, 1}) {
      RandomBags batch(1, 12, false);
      batch.lengths.push_back(length);
      batch.ids.resize(batch.ids.size() + static_cast<std::size_t>(length));
      batch.gradients.resize(batch.gradients.size() + kBagWidth, NAN);
      Step step = worker.step(1);
      step.push_bags(table, batch.bags(), batch.gradients);
      EXPECT_EQ(step.commit().accepted, length == 0);
    }
  });
}

TEST_P(Pooling, GradientsThatOverflowOnlyAsTheSumOfARowRejectTheStep) {
  job([](Worker& worker) {
    const Table table = worker.table("t", kBagWidth, {.optimizer = Sgd{}});
    RandomBags batch(1, 100, false);
    for (const float gradient : {0x1p49F, 0x1p40F}) {
      std::ranges::fill(batch.gradients, gradient);
      Step step = worker.step(1);
      step.push_bags(table, batch.bags(), batch.gradients);
      EXPECT_EQ(step.commit().accepted, gradient < 0x1p49F);
    }
  });
}

TEST_P(Pooling, InitialRowsExistFromTheStartAndTrainLikeOthers) {
  for (const Storage storage : {Storage::float32, Storage::bfloat16}) {
    std::map<std::uint64_t, std::vector<float>> trained;
    for (const std::uint64_t initial_rows : {0U, 8500U}) {
      job([&](Worker& worker) {
        const Table table = worker.table("t", kBagWidth,
                                         {.optimizer = Adagrad{.initial_accumulator = 1},
                                          .storage = storage,
                                          .initial_rows = initial_rows});
        EXPECT_EQ(table.size(), initial_rows);
        const RandomBags batch(1, 100, false);
        Step step = worker.step(1);
        step.push_bags(table, batch.bags(), batch.gradients);
        step.commit();
        std::vector<std::uint64_t> ids(9000);
        std::iota(ids.begin(), ids.end(), 0);
        trained[initial_rows] = rows_of(table, ids);
      });
    }
    EXPECT_TRUE(trained[0] == trained[8500]);
  }
}

// Each update is far less than half the distance between two stored values.
TEST_P(Pooling, SmallUpdatesOf16BitRowsCountOnAverageAndAlikeInEveryLayout) {
  for (const Storage storage : {Storage::float16, Storage::bfloat16}) {
    job([storage](Worker& worker) {
      const Table table = worker.table(
          "t", 5, {.init = Constant{1.5}, .optimizer = Sgd{.lr = 0x1p-13}, .storage = storage});
      std::vector<std::uint64_t> ids(2000);
      std::iota(ids.begin(), ids.end(), 0);
      for (int round = 0; round < 16; ++round) {
        Step step = worker.step(worker.is_chief() ? 1 : 0);
        step.push(table, ids, std::vector<float>(ids.size() * 5, 1));
        step.commit();
      }
      const std::vector<float> rows = rows_of(table, ids);
      const double change = 1.5 - std::reduce(rows.begin(), rows.end(), 0.0) / 10'000;
      EXPECT_NEAR(change, 0x1p-9, 0x1p-13);
      static std::map<Storage, std::vector<float>> of_first_layout;
      EXPECT_TRUE(of_first_layout.try_emplace(storage, rows).first->second == rows);
      EXPECT_THAT([&] { static_cast<void>(worker.table("t", 5, {.optimizer = Sgd{}})); },
                  Fails(ErrorCategory::usage, "another storage type"));
    });
  }
}

}  // namespace
}  // namespace shardwell::test
