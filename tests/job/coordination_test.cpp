// Collectives and counters.

#include <array>
#include <numeric>

#include "tests/job/layouts.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

SHARDWELL_LAYOUT_SUITE(Coordination);

TEST_P(Coordination, NobodyPassesABarrierBeforeAllHaveReachedIt) {
  job([](Worker& worker) {
    const Counter arrived = worker.counter("arrived");
    for (int round = 1; round <= 5; ++round) {
      arrived.fetch_add();
      worker.barrier();
      EXPECT_GE(arrived.value(), round * worker.count());
    }
  });
}

TEST_P(Coordination, AllReduceCombinesEachType) {
  job([](Worker& worker) {
    const int count = worker.count();
    std::array<std::int64_t, 2> sums{1, worker.index()};
    std::array<double, 1> lowest{10.0 - worker.index()};
    std::array<float, 1> highest{static_cast<float>(worker.index())};
    worker.all_reduce(sums);
    worker.all_reduce(lowest, Reduction::min);
    worker.all_reduce(highest, Reduction::max);
    EXPECT_THAT(sums, ElementsAre(count, count * (count - 1) / 2));
    EXPECT_THAT(lowest, ElementsAre(11 - count));
    EXPECT_THAT(highest, ElementsAre(count - 1));
  });
}

TEST_P(Coordination, LargeCollectivesFitSmallBuffersAndSumInWorkerOrder) {
  job({.buffer_bytes = 1U << 20U}, [](Worker& worker) {
    const auto values_of = [](int index) {
      return Random(static_cast<std::uint64_t>(index)).floats(300'001);
    };
    std::vector<float> expected = values_of(0);
    for (int other = 1; other < worker.count(); ++other) {
      std::ranges::transform(expected, values_of(other), expected.begin(), std::plus());
    }
    std::vector<float> values = values_of(worker.index());
    worker.all_reduce(values);
    EXPECT_TRUE(values == expected);

    values = values_of(worker.index());
    std::vector<float> block(values.size() / static_cast<std::size_t>(worker.count()));
    const auto blocks =
        std::span(values).first(block.size() * static_cast<std::size_t>(worker.count()));
    EXPECT_THROW(worker.reduce_scatter(blocks.subspan(1), block), Error);
    worker.reduce_scatter(blocks, block);
    EXPECT_TRUE(std::ranges::equal(
        block, std::span(expected).subspan(block.size() * static_cast<std::size_t>(worker.index()),
                                           block.size())));

    worker.broadcast(values, worker.count() - 1);
    EXPECT_TRUE(values == values_of(worker.count() - 1));
  });
}

TEST_P(Coordination, AllGatherTakesAnySizesFromTheWorkersThatAreLeft) {
  job({.buffer_bytes = 1U << 20U}, [](Worker& worker) {
    const auto values_of = [](std::size_t index) { return Random(index).floats(index * 20'001); };
    const auto all = worker.all_gather(values_of(static_cast<std::size_t>(worker.index())));
    ASSERT_EQ(std::ssize(all), worker.count());
    for (std::size_t i = 0; i < all.size(); ++i) EXPECT_TRUE(all[i] == values_of(i));

    if (worker.index() != worker.count() - 1) return;
    const auto rest = worker.all_gather(std::array{7});
    ASSERT_EQ(std::ssize(rest), worker.count());
    EXPECT_THAT(rest.back(), ElementsAre(7));
  });
}

TEST_P(Coordination, AWorkerThatHasWaitedForWorkIsInTheStepOfItsNextWork) {
  job([](Worker& worker) {
    const WorkQueue queue = worker.work_queue("q");
    const auto complete = [&](Work work) {
      Step step = worker.step(1);
      step.complete(queue, work);
      return step.commit().workers;
    };
    const std::optional<Work> only = worker.is_chief() ? queue.take(1) : std::nullopt;
    worker.barrier();
    if (only) {
      EXPECT_EQ(complete(*only), 1);
    }
    EXPECT_FALSE(queue.take(1));

    const Work own = queue.take(1 + static_cast<std::uint64_t>(worker.count())).value();
    worker.barrier();
    EXPECT_EQ(complete(own), worker.count());
  });
}

TEST_P(Coordination, OneWorkerReadsTheMeanGradientWhileTheOthersCommit) {
  job([](Worker& worker) {
    const std::array tensors{worker.tensor("w", {100'000}, {.optimizer = Sgd{.lr = 1}}),
                             worker.tensor("unused", {3}, {.optimizer = Sgd{}})};
    Step step = worker.step(1);
    step.push(tensors[0], std::vector(tensors[0].size(), static_cast<float>(worker.index() + 1)));
    if (worker.gpu() && !worker.transport().starts_with("staged")) {
      EXPECT_THROW(static_cast<void>(step.mean_gradients(tensors)), Error);
      return;
    }
    std::vector<std::span<const float>> means;
    if (worker.is_chief()) means = step.mean_gradients(tensors);
    EXPECT_EQ(step.commit().workers, worker.count());
    if (!worker.is_chief()) return;
    EXPECT_NEAR(means[0].back(), (worker.count() + 1) / 2.0, 1e-5);
    EXPECT_TRUE(std::ranges::equal(pulled(tensors[0]), means[0], {}, std::negate()));
    EXPECT_TRUE(means[1].empty());
  });
}

TEST_P(Coordination, AWorkerReadsBackWhatItHasPushed) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {1'000'003}, {.optimizer = Sgd{.lr = 1}});
    const auto own = static_cast<float>(worker.index() + 1);
    Step step = worker.step(1);
    EXPECT_TRUE(step.pushed(w).empty());
    const std::vector gradient(w.size(), own);
    step.push(w, gradient);
    const Handle copy = step.push_async(w, gradient);
    const std::span<const float> pushed = step.pushed(w);
    EXPECT_TRUE(pushed.empty() || pushed.back() == 2 * own);
    EXPECT_TRUE(step.commit().accepted);
    const bool is_on_gpu = worker.gpu() && !worker.transport().starts_with("staged");
    EXPECT_EQ(std::ranges::count(pushed, 2 * own), is_on_gpu ? 0 : w.size());
  });
}

TEST_P(Coordination, NormsCanBeReadAndGradientsScaledBeforeTheCommit) {
  job([](Worker& worker) {
    const std::array tensors{worker.tensor("w", {10'000}, {.optimizer = Sgd{.lr = 1}})};
    const std::array tables{worker.table("t", 4, {.init = Constant{0}, .optimizer = Sgd{.lr = 1}})};
    const std::array<std::uint64_t, 1> ids{7};
    const double count = worker.count();
    double moved = 0;
    for (const bool all_scale : {true, false}) {
      Step step = worker.step(1);
      step.push(tensors[0], std::vector(tensors[0].size(), 1.0F));
      step.push(tables[0], ids, std::vector(4, 1.0F));
      EXPECT_THAT(step.gradient_norms(tensors, tables),
                  ElementsAre(DoubleNear(100, 1e-3), DoubleNear(2, 1e-5)));
      EXPECT_THROW(step.scale_gradients(2), Error);
      if (all_scale || worker.is_chief()) step.scale_gradients(0.25);
      const double mean = all_scale ? 0.25 : (count - 0.75) / count;
      if (worker.is_chief()) {
        EXPECT_NEAR(step.gradient_norms(tensors).front(), 100, 1e-3);
      }
      step.commit();
      moved += mean;
      std::vector<float> row(4);
      tables[0].pull(ids, row);
      EXPECT_NEAR(row.back(), -moved, 1e-5);
      EXPECT_NEAR(pulled(tensors[0]).back(), -moved, 1e-5);
    }
  });
}

TEST_P(Coordination, AVariableCanBeFoundWithoutItsOptimizer) {
  job([](Worker& worker) {
    if (worker.is_chief()) {
      static_cast<void>(worker.tensor("w", {2, 3}, {Constant{5}, Adam{}}));
      static_cast<void>(worker.table("t", 4, {.optimizer = Adagrad{}}));
    }
    worker.barrier();
    EXPECT_THAT(pulled(worker.find_tensor("w").value()), ElementsAre(5, 5, 5, 5, 5, 5));
    EXPECT_EQ(worker.find_table("t").value().width(), 4);
    EXPECT_FALSE(worker.find_tensor("other"));
    EXPECT_THROW(static_cast<void>(worker.find_table("w")), Error);
  });
}

TEST_P(Coordination, ACounterHandsOutEachNumberOnce) {
  job([](Worker& worker) {
    const Counter next = worker.counter("next");
    std::vector<std::int64_t> taken(200);
    for (auto number = next.fetch_add(); number < 200; number = next.fetch_add()) {
      ++taken[static_cast<std::size_t>(number)];
    }
    worker.all_reduce(taken);
    EXPECT_THAT(taken, ::testing::Each(1));
    EXPECT_EQ(worker.counter("another").value(), 0);
  });
}

TEST_P(Coordination, AWorkQueueHasEachNumberDoneOnceThoughAWorkerLeavesWithSome) {
  for (const Mode mode : {Mode::sync, Mode::async}) {
    job({.mode = mode}, [](Worker& worker) {
      const Tensor done = worker.tensor("done", {50});
      const WorkQueue queue = worker.work_queue("q");
      while (const auto work = queue.take(done.size(), 3)) {
        if (worker.index() == 1) return;
        std::vector<float> ones(done.size());
        std::ranges::fill(std::span(ones).subspan(work->begin, work->size()), 1.0F);
        Step step = worker.step(work->size());
        step.add(done, ones);
        step.complete(queue, *work);
        step.commit();
      }
      EXPECT_THAT(pulled(done), ::testing::Each(1));
    });
  }
}

}  // namespace
}  // namespace shardwell::test
