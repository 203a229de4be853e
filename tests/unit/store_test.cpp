#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "store/exact_math.h"
#include "store/initial_values.h"
#include "store/optimizers.h"
#include "store/spec.h"
#include "store/tensor/blocks.h"
#include "store/tensor/store_tuner.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

TEST(Placement, PiecesCoverEveryElementOnceAndHoldWholeBlocks) {
  Random random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const std::uint64_t size = 1 + random.below(std::uint64_t{1} << random.between(1, 33));
    std::vector<std::uint64_t> load(random.between(1, 9));
    const store::Placement placement = store::place(size, 1, load);
    std::uint64_t next = 0;
    for (std::size_t ps = 0; ps < load.size(); ++ps) {
      const store::ShardLayout layout(placement, ps);
      for (std::uint64_t index = 0; index < layout.chunks(); ++index) {
        const store::ElementRange chunk = layout.chunk(index);
        ASSERT_TRUE(chunk.begin == next && chunk.begin % store::block_elements(size) == 0);
        ASSERT_TRUE(chunk.size() > 0 && chunk.size() <= store::kChunkElements);
        next = chunk.end;
      }
    }
    ASSERT_EQ(next, size);
  }
}

TEST(Placement, OneHugeTensorAmongSmallOnesSpreadsEvenly) {
  for (std::size_t ps = 2; ps <= 64; ++ps) {
    std::vector<std::uint64_t> load(ps);
    static_cast<void>(store::place(950'000, 1, load));
    for (int small = 0; small < 100; ++small) static_cast<void>(store::place(500, 1, load));
    const double even = 1e6 / static_cast<double>(ps);
    for (const std::uint64_t held : load) ASSERT_NEAR(static_cast<double>(held), even, even / 10);
  }
}

TEST(ExactMath, AgreesWithTheCLibrary) {
  for (int i = 0; i <= 1000; ++i) {
    const double x = i / 1000.0;
    ASSERT_NEAR(store::cos_pi(x), std::cos(std::numbers::pi * x), 1e-14);
    ASSERT_NEAR(store::power(0.999, static_cast<std::uint64_t>(i)), std::pow(0.999, i), 1e-13);
  }
}

std::vector<double> factors(const Schedule& schedule, std::uint64_t steps) {
  std::vector<double> all;
  for (std::uint64_t step = 1; step <= steps; ++step)
    all.push_back(store::rate_factor(schedule, step));
  return all;
}

TEST(Schedule, WarmsUpAndThenDecays) {
  EXPECT_THAT(factors({}, 2), ElementsAre(1, 1));
  EXPECT_THAT(factors({4, NoDecay{}}, 5), ElementsAre(0.25, 0.5, 0.75, 1, 1));
  EXPECT_THAT(factors({0, StepDecay{2, 0.5}}, 5), ElementsAre(1, 1, 0.5, 0.5, 0.25));
  EXPECT_THAT(factors({2, CosineDecay{3, 0.2}}, 7),
              Pointwise(DoubleNear(1e-12), {0.5, 1.0, 1.0, 0.8, 0.4, 0.2, 0.2}));
}

std::vector<float> first_values(const Initializer& init, const Shape& shape, const char* name = "w",
                                std::uint64_t seed = 0) {
  const store::VariableSpec spec = store::tensor_spec(name, shape, {.init = init});
  std::vector<float> values(spec.size());
  store::initialize(spec.init, store::stream_of(seed, name), 0, values);
  return values;
}

double moment(const std::vector<float>& values, int order) {
  double total = 0;
  for (const float value : values) total += std::pow(value, order);
  return total / static_cast<double>(values.size());
}

TEST(InitialValues, HaveTheirDistributions) {
  const auto normal = first_values(Normal{0, 2}, {200'000});
  EXPECT_NEAR(moment(normal, 1), 0, 0.02);
  EXPECT_NEAR(moment(normal, 2), 4, 0.05);
  EXPECT_NEAR(moment(normal, 4), 3 * 16, 1.5);
  EXPECT_NEAR(moment(first_values(Uniform{1, 3}, {200'000}), 1), 2, 0.01);
  EXPECT_NEAR(moment(first_values(Glorot{}, {600, 400}), 2), 2.0 / 1000, 2e-5);
  EXPECT_NEAR(moment(first_values(He{}, {3, 3, 100, 200}), 2), 2.0 / 900, 2e-5);
}

TEST(InitialValues, DependOnSeedNameAndPositionAlone) {
  const auto whole = first_values(Normal{}, {100});
  std::vector<float> tail(60);
  store::initialize(Normal{}, store::stream_of(0, "w"), 40, tail);
  EXPECT_EQ(tail, std::vector(whole.begin() + 40, whole.end()));
  EXPECT_NE(whole, first_values(Normal{}, {100}, "v"));
  EXPECT_NE(whole, first_values(Normal{}, {100}, "w", 1));
}

TEST(TensorSpec, RefusesWhatCannotWorkAndSaysWhy) {
  const auto declare = [](const Shape& shape, const TensorOptions& options) {
    return [=] { static_cast<void>(store::tensor_spec("w", shape, options)); };
  };
  const auto usage = ErrorCategory::usage;
  const std::vector<float> values{1, std::nanf("")};
  EXPECT_THAT(declare({3, 0}, {}), Fails(usage, "\"w\"", "[3, 0]"));
  EXPECT_THAT(declare({1LL << 32, 1LL << 32}, {}), Fails(usage, "2^40"));
  EXPECT_THAT(declare({3}, {.init = Values{values}}), Fails(usage, "2 initial values", "[3]"));
  EXPECT_THAT(declare({2}, {.init = Values{values}}), Fails(usage, "finite"));
  EXPECT_THAT(declare({2}, {.init = Constant{1e39}}), Fails(usage, "finite"));
  EXPECT_THAT(declare({2}, {.optimizer = Sgd{.lr = -1}}), Fails(usage, "learning rate", "-1"));
  EXPECT_THAT(declare({2}, {.optimizer = Adam{.beta2 = 1}}), Fails(usage, "beta2"));
  EXPECT_THAT(declare({2}, {.schedule = {0, StepDecay{0}}}), Fails(usage, "every"));
  EXPECT_THAT([] { store::check_name(std::string(1025, 'x')); }, Fails(usage, "1024"));
}

TEST(StoreTuner, FollowsTheFasterKindOfStoreAndIgnoresOneSlowUpdate) {
  store::StoreTuner tuner;
  const auto bypassed_of_100 = [&](double ordinary, double bypassing) {
    int bypassed = 0;
    for (int update = -40; update < 100; ++update) {
      const bool bypasses = tuner.bypasses_cache();
      bypassed += update >= 0 && bypasses ? 1 : 0;
      const double delay =
          update % 5 == 0 && bypasses == (bypassing < ordinary) && update >= 0 ? 1000 : 0;
      tuner.record(store::StoreTuner::Duration((bypasses ? bypassing : ordinary) + delay));
    }
    return bypassed;
  };
  EXPECT_LE(bypassed_of_100(40, 70), 4);
  EXPECT_GE(bypassed_of_100(150, 60), 96);
  EXPECT_LE(bypassed_of_100(40, 45), 4);
}

}  // namespace
}  // namespace shardwell::test
