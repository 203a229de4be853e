// The contract of each call on tensors and steps.

#include <thread>

#include "tests/job/layouts.h"
#include "tests/support/errors.h"
#include "tests/support/floats.h"

namespace shardwell::test {
namespace {

using ::testing::Each;

SHARDWELL_LAYOUT_SUITE(Calls);

auto all_near(float value) { return AllNear(value, 1e-5F); }

TEST_P(Calls, OverlappedCallsKeepProgramOrder) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {70'000}, {.optimizer = Sgd{.lr = 1}});
    const std::vector gradient(w.size(), -1.0F);
    std::vector<float> before(w.size());
    std::vector<float> after(w.size());
    for (std::uint64_t done = 0; done < 3; ++done) {
      Handle early = w.pull_async(before);
      Step step = worker.step(1);
      Handle push = step.push_async(w, gradient);
      StepHandle commit = step.commit_async();
      Handle late = w.pull_async(after);
      while (!late.done()) std::this_thread::yield();
      EXPECT_TRUE(early.done() && push.done() && commit.done());
      EXPECT_EQ(commit.wait().number, done + 1);
      EXPECT_THAT(before, all_near(static_cast<float>(done)));
      EXPECT_THAT(after, all_near(static_cast<float>(done + 1)));
    }
  });
}

TEST_P(Calls, AViewHoldsStillUntilTheNextCommit) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {3000}, {.optimizer = Sgd{.lr = 1}});
    for (int done = 0; done < 20; ++done) {
      const std::span<const float> values = w.view();
      Step step = worker.step(1);
      step.push(w, std::vector(w.size(), -1.0F));
      EXPECT_THAT(std::vector(values.begin(), values.end()), all_near(static_cast<float>(done)));
      step.commit_async();
    }
  });
}

TEST_P(Calls, AViewHasEveryValueWhereverTheShardsEnd) {
  job([](Worker& worker) {
    for (const std::size_t size : {32'768U, 40'001U, 333'333U, 1'100'003U}) {
      const Tensor w = worker.tensor("w" + std::to_string(size), {size}, {Normal{}, Sgd{.lr = 1}});
      std::vector<float> pulled(size);
      for (int done = 0; done < 3; ++done) {
        const std::span<const float> values = w.view();
        w.pull(pulled);
        EXPECT_TRUE(std::ranges::equal(values, pulled)) << size << " after step " << done;
        Step step = worker.step(1);
        step.push(w, std::vector(size, 1.0F));
        step.commit();
      }
    }
  });
}

TEST_P(Calls, SeveralTensorsAreViewedAtOnce) {
  job([](Worker& worker) {
    const std::vector tensors{worker.tensor("large", {70'000}, {Constant{1}, Sgd{.lr = 1}}),
                              worker.tensor("small", {3}, {Constant{2}})};
    Step step = worker.step(1);
    step.push(tensors[0], std::vector(tensors[0].size(), -4.0F));
    step.commit_async();
    const auto values = worker.view(tensors);
    ASSERT_EQ(values.size(), 2);
    EXPECT_EQ(values[0].size(), 70'000);
    EXPECT_THAT(std::vector(values[0].begin(), values[0].end()), all_near(5));
    EXPECT_EQ(std::vector(values[1].begin(), values[1].end()), std::vector(3, 2.0F));
  });
}

TEST_P(Calls, PushesAddUpAndADroppedStepHasNoEffect) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {500}, {.optimizer = Sgd{.lr = 1}});
    const std::vector ones(w.size(), 1.0F);
    worker.step(1).push(w, ones);
    Step step = worker.step(1);
    step.push(w, ones);
    step.push(w, ones);
    EXPECT_EQ(step.commit().number, 1);
    EXPECT_THAT(pulled(w), all_near(-2));
  });
}

TEST_P(Calls, SixteenBitGradientsAreWidened) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor("w", {70'001}, {.optimizer = Sgd{.lr = 1}});
    Step step = worker.step(1);
    step.push(w, std::vector(w.size(), Float16{0x3E00}));
    step.push(w, std::vector(w.size(), BFloat16{0x3E00}));
    step.commit();
    EXPECT_THAT(pulled(w), all_near(-1.5 - 0.125));
  });
}

TEST_P(Calls, AddsAreSummedAndTheLowestWorkersAssignmentWins) {
  job([](Worker& worker) {
    const Tensor total = worker.tensor("total", {600}, {.init = Constant{10}});
    const Tensor latest = worker.tensor("latest", {600});
    Step step = worker.step(1);
    step.add(total, std::vector(600, 2.0F));
    step.assign(latest, std::vector(600, static_cast<float>(7 + worker.index())));
    step.commit();
    EXPECT_THAT(pulled(total), Each(10 + 2 * worker.count()));
    EXPECT_THAT(pulled(latest), Each(7));
  });
}

TEST_P(Calls, ANewRateTravelsWithItsStepAndTheScheduleMultipliesIt) {
  job([](Worker& worker) {
    const Tensor w = worker.tensor(
        "w", {600}, {.optimizer = Sgd{.lr = 1}, .schedule = {.decay = StepDecay{2, 0.5}}});
    commit_all(worker, w, -1);
    Step step = worker.step(1);
    if (worker.is_chief()) step.set_learning_rate(4);
    step.push(w, std::vector(w.size(), -1.0F));
    step.commit();
    commit_all(worker, w, -1);
    EXPECT_THAT(pulled(w), all_near(1 + 4 + 2));
  });
}

TEST_P(Calls, AWrongCallSaysWhyAndLeavesTheJobRunning) {
  job([](Worker& worker) {
    const auto usage = ErrorCategory::usage;
    const Tensor w = worker.tensor("w", {2, 3}, {.optimizer = Sgd{.lr = 1}});
    const Tensor plain = worker.tensor("plain", {6});
    std::vector<float> five(5);
    const std::vector<float> six(6, 1);
    const auto declare = [&](const Shape& shape, const Optimizer& optimizer) {
      return [=, &worker] { return worker.tensor("w", shape, {.optimizer = optimizer}); };
    };
    EXPECT_THAT(declare({3, 2}, Sgd{}), Fails(usage, "\"w\"", "[3, 2]", "[2, 3]"));
    EXPECT_THAT(declare({2, 3}, Adam{}), Fails(usage, "\"w\"", "Adam", "Sgd"));
    EXPECT_THAT([&] { w.pull(five); }, Fails(usage, "5 floats", "\"w\""));
    if (!worker.gpu()) {
      EXPECT_THAT([&] { return w.cuda_view(nullptr); }, Fails(usage, "no GPU", "Options::device"));
    }

    Step step = worker.step(1);
    EXPECT_THAT([&] { return worker.step(1); }, Fails(usage, "another is open"));
    EXPECT_THAT([&] { step.push(w, five); }, Fails(usage, "5 floats"));
    EXPECT_THAT([&] { step.push(plain, six); }, Fails(usage, "no optimizer"));
    EXPECT_THAT([&] { step.add(w, six); }, Fails(usage, "has an optimizer"));
    EXPECT_THAT([&] { step.set_learning_rate(-1); }, Fails(usage, "learning rate"));
    step.push(w, six);
    step.commit();
    EXPECT_THAT([&] { step.commit(); }, Fails(usage, "committed"));
    EXPECT_THAT(pulled(w), all_near(-1));
  });
}

TEST_P(Calls, ATensorThatOutlivesItsJobSaysSo) {
  std::optional<Tensor> kept;
  job([&](Worker& worker) { kept = worker.tensor("w", {1}); });
  if (kept) {
    EXPECT_THAT([&] { return pulled(*kept); }, Fails(ErrorCategory::usage, "ended"));
  }
}

}  // namespace
}  // namespace shardwell::test
