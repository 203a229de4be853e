#include "kernels/cpu/kernels.h"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "shardwell/cpu.h"
#include "store/optimizers.h"
#include "tests/support/optimizers.h"
#include "tests/support/plain_optimizer.h"
#include "tests/support/random.h"
#include "train/model/cpu/matrix.h"
#include "train/model/cpu/zero_skipping.h"

namespace shardwell::test {
namespace {

using ::testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::size_t kOddSize = 16 * 5 + 4 * 3 + 3;  // Every width of vector gets a turn.

class UseTarget {
 public:
  explicit UseTarget(std::int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  UseTarget(const UseTarget&) = delete;
  UseTarget& operator=(const UseTarget&) = delete;
  ~UseTarget() { hwy::SetSupportedTargetsForTest(0); }
};

/// Weights and state, one float off any vector's alignment.
struct State {
  explicit State(const std::vector<float>& first, float first_slot = 0)
      : size(first.size()), memory(1 + 4 * size) {
    std::ranges::copy(first, &memory[1]);
    std::fill_n(&memory[1 + size], size, first_slot);
  }
  kernels::Parameters parameters() {
    return {&memory[1], {&memory[1 + size], &memory[1 + 2 * size], &memory[1 + 3 * size]}};
  }
  [[nodiscard]] std::vector<float> weights() const { return {&memory[1], &memory[1 + size]}; }

  std::size_t size;
  std::vector<float> memory;
};

struct Trained {
  State state;
  std::vector<PlainParameter> plain;
};

Trained train(const Optimizer& optimizer) {
  Random random(7);
  std::vector<float> first = random.floats(kOddSize);
  std::fill_n(first.begin(), 20, 0.0F);
  Trained trained{State(first, store::first_slot_value(optimizer)), {first.begin(), first.end()}};
  for (std::uint64_t t = 1; t <= 25; ++t) {
    const std::vector<float> a = random.floats(kOddSize);
    const std::vector<float> b = random.floats(kOddSize);
    const std::vector<kernels::Source> sources{{a.data(), 0.25F}, {b.data(), 0.75F}};
    kernels::apply(store::rule_for({optimizer, {}}, t, t), {sources, 0.5F, 0.3F},
                   trained.state.parameters(), kOddSize);
    for (std::size_t i = 0; i < kOddSize; ++i) {
      trained.plain[i].step(optimizer, std::clamp(0.5 * (0.25 * a[i] + 0.75 * b[i]), -0.3, 0.3));
    }
  }
  return trained;
}

class Kernels : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "this CPU lacks the target";
  }
};

TEST_P(Kernels, EveryOptimizerMatchesThePlainReference) {
  const UseTarget use(GetParam());
  for (const Optimizer& optimizer : every_optimizer()) {
    const Trained trained = train(optimizer);
    for (std::size_t i = 0; i < kOddSize; ++i) {
      ASSERT_NEAR(trained.state.weights()[i], trained.plain[i].weight(), 5e-6)
          << store::name_of(optimizer) << " at " << i;
    }
  }
}

TEST_P(Kernels, APreviewHasTheBitsOfTheUpdateAndChangesNothing) {
  const UseTarget use(GetParam());
  for (const Optimizer& optimizer : every_optimizer()) {
    State state = train(optimizer).state;
    const std::vector<float> before = state.memory;
    const std::vector<float> gradient = Random(1).floats(kOddSize);
    const std::array sources{kernels::Source{gradient.data(), 0.5F}};
    const kernels::Rule rule = store::rule_for({optimizer, {}}, 26, 26);
    std::vector<float> preview(kOddSize);
    kernels::preview(rule, {sources}, state.parameters(), preview);
    EXPECT_EQ(state.memory, before);
    kernels::apply(rule, {sources}, state.parameters(), kOddSize);
    EXPECT_EQ(state.weights(), preview) << store::name_of(optimizer);
  }
}

TEST_P(Kernels, ASumFollowsATreeWithinEachGroupOfEight) {
  const UseTarget use(GetParam());
  std::vector<std::vector<float>> g;
  std::vector<kernels::Source> sources;
  while (g.size() < 19)
    sources.push_back({g.emplace_back(Random(g.size()).floats(kOddSize)).data()});
  std::vector<float> total(kOddSize);
  kernels::sum(sources, total);
  for (std::size_t i = 0; i < kOddSize; ++i) {
    const auto four = [&](std::size_t k) {
      return (g[k][i] + g[k + 1][i]) + (g[k + 2][i] + g[k + 3][i]);
    };
    ASSERT_EQ(total[i],
              (four(0) + four(4)) + (four(8) + four(12)) + (g[16][i] + g[17][i] + g[18][i]));
  }
}

TEST_P(Kernels, ACopyIsWholeAndFindsItsPeakAtAnyAlignment) {
  const UseTarget use(GetParam());
  for (const bool non_temporal : {false, true}) {
    for (std::size_t offset = 0; offset < 20; ++offset) {
      std::vector<float> from = Random(offset).floats(1 + 5 * offset);
      from[offset * offset % from.size()] = -7;
      std::vector<float> to(offset + from.size() + 1, 9);
      std::vector<float> expected = to;
      std::ranges::copy(from, &expected[offset]);
      EXPECT_EQ(kernels::copy_with_peak(from, &to[offset], non_temporal), 7);
      EXPECT_EQ(to, expected);
    }
  }
}

TEST_P(Kernels, ACopyIsWholeAtAnyByteOffset) {
  const UseTarget use(GetParam());
  for (const bool non_temporal : {false, true}) {
    for (std::size_t offset = 0; offset < 70; ++offset) {
      const std::vector<float> from = Random(offset).floats(offset);
      std::vector<std::byte> to(5 * offset + 1, std::byte{9});
      std::vector<std::byte> expected = to;
      std::ranges::copy(std::as_bytes(std::span(from)), &expected[offset]);
      kernels::copy(from, reinterpret_cast<float*>(&to[offset]), non_temporal);
      EXPECT_EQ(to, expected);
    }
  }
}

TEST_P(Kernels, BytesBecomeScaledFloats) {
  std::vector<std::uint8_t> bytes(kOddSize);
  std::vector<float> expected(kOddSize + 1, -1);
  for (std::size_t i = 0; i < kOddSize; ++i) {
    bytes[i] = static_cast<std::uint8_t>(255 - 7 * i);
    expected[i] = static_cast<float>(bytes[i]) * (1.0F / 255);
  }
  std::vector<float> widened(kOddSize + 1, -1);
  kernels::widen_bytes(bytes, 1.0F / 255, widened.data());
  EXPECT_EQ(widened, expected);
}

TEST_P(Kernels, AProductThatSkipsZerosEqualsTheDenseOne) {
  const UseTarget use(GetParam());
  for (const auto& [rows, depth] : {std::pair(1, 9), {37, 75}, {1030, 32}}) {
    const train::Matrix a = (train::Matrix::Random(rows, depth).array() - 0.4F).cwiseMax(0);
    const train::Matrix transposed = a.transpose();
    const train::Matrix b = train::Matrix::Random(depth, 256);
    const train::Matrix expected = a.lazyProduct(b);
    const auto m = static_cast<std::size_t>(rows);
    const auto k = static_cast<std::size_t>(depth);
    const train::StridedMatrix right{b.data(), k, 256, 256, 1};
    for (const train::StridedMatrix& left : {train::StridedMatrix{a.data(), m, k, k, 1},
                                             train::StridedMatrix{transposed.data(), m, k, 1, m}}) {
      train::Matrix out = train::Matrix::Constant(rows, 256, 9);
      ASSERT_TRUE(train::multiply_skipping_zeros(left, right, out.data(), 256));
      EXPECT_LT((out - expected).cwiseAbs().maxCoeff(), 1e-5);
    }
    const train::Matrix dense = train::Matrix::Ones(rows, depth);
    EXPECT_FALSE(train::multiply_skipping_zeros({dense.data(), m, k, k, 1}, right, nullptr, 256));
  }
}

TEST_P(Kernels, ARowIsUpdatedAsATensorWouldBe) {
  const UseTarget use(GetParam());
  for (const Optimizer& optimizer : every_optimizer()) {
    Random random(4);
    State tensor(random.floats(kOddSize), store::first_slot_value(optimizer));
    State row = tensor;
    for (std::uint64_t t = 1; t <= 3; ++t) {
      const std::vector<float> gradient = random.floats(kOddSize);
      const kernels::Rule rule = store::rule_for({optimizer, {}}, t, t);
      kernels::apply(rule, {{{{gradient.data()}}}, 0.5F, 0.3F}, tensor.parameters(), kOddSize);
      kernels::apply_rows(rule, false, 0.5F, 0.3F, {{{&row.memory[1], gradient.data()}}}, kOddSize);
    }
    EXPECT_EQ(row.memory, tensor.memory) << store::name_of(optimizer);
  }
}

TEST_P(Kernels, WritingPastTheCacheGivesTheSameBits) {
  const UseTarget use(GetParam());
  for (const Optimizer& optimizer : every_optimizer()) {
    Random random(3);
    State cached(random.floats(kOddSize));
    State streamed = cached;
    alignas(64) std::array<float, kOddSize> weights{};  // Only whole lines are written so.
    std::ranges::copy(cached.weights(), weights.begin());
    const std::vector<float> gradient = random.floats(kOddSize);
    const kernels::Rule rule = store::rule_for({optimizer, {}}, 1, 1);
    kernels::apply(rule, {{{{gradient.data()}}}}, cached.parameters(), kOddSize);
    kernels::apply(rule, {{{{gradient.data()}}}},
                   {weights.data(), streamed.parameters().slots, /*bypasses_cache=*/true},
                   kOddSize);
    std::ranges::copy(weights, &streamed.memory[1]);
    EXPECT_EQ(streamed.memory, cached.memory) << store::name_of(optimizer);
  }
}

TEST_P(Kernels, RowwiseAdagradMatchesItsDefinition) {
  const UseTarget use(GetParam());
  const RowwiseAdagrad optimizer{.lr = 0.1, .weight_decay = 0.05, .initial_accumulator = 0.2};
  Random random(5);
  std::vector<float> row = random.floats(kOddSize);
  std::vector<double> plain(row.begin(), row.end());
  double squares = 0.2;
  row.push_back(store::first_row_state({optimizer, {}}, kOddSize).at(0));
  for (std::uint64_t t = 1; t <= 10; ++t) {
    const std::vector<float> gradient = random.floats(kOddSize);
    kernels::apply_rows(store::rule_for({optimizer, {}}, t, t), true, 0.5F, kInfinity,
                        {{{row.data(), gradient.data()}}}, kOddSize);
    const auto decayed = [&](std::size_t i) { return 0.5 * gradient[i] + 0.05 * plain[i]; };
    for (std::size_t i = 0; i < kOddSize; ++i) squares += decayed(i) * decayed(i) / kOddSize;
    for (std::size_t i = 0; i < kOddSize; ++i) plain[i] -= 0.1 * decayed(i) / std::sqrt(squares);
  }
  for (std::size_t i = 0; i < kOddSize; ++i) EXPECT_NEAR(row[i], plain[i], 5e-6);
}

TEST_P(Kernels, GivesTheBitsOfTheBaseline) {
  const std::vector<float> values = Random(3).floats(5000);
  const auto compute = [&](std::int64_t target) {
    const UseTarget use(target);
    std::vector<std::vector<float>> states;
    for (const Optimizer& optimizer : every_optimizer())
      states.push_back(train(optimizer).state.memory);
    return std::pair(states, kernels::squared_norm({{{values.data(), 0.3F}}}, 3, 4321));
  };
  EXPECT_EQ(compute(GetParam()), compute(HWY_STATIC_TARGET));
}

TEST_P(Kernels, IsTheTargetThatWasAskedFor) {
  const UseTarget use(GetParam());
  EXPECT_EQ(simd() == "avx512", GetParam() == HWY_AVX3);
  EXPECT_EQ(simd() == "avx2", GetParam() == HWY_AVX2);
}

TEST_P(Kernels, AnUpdateThatWouldOverflowLeavesWeightAndState) {
  const UseTarget use(GetParam());
  State state({1, 3e38F, 1});
  const std::vector<float> gradient{1, -1e15F, 1};
  kernels::apply(kernels::MomentumRule{1e30F, 0, 0.9F, 1, false}, {{{{gradient.data()}}}},
                 state.parameters(), 3);
  EXPECT_THAT(state.weights(), ElementsAre(-1e30F, 3e38F, -1e30F));
  EXPECT_EQ(state.parameters().slots[0][1], 0);
}

TEST_P(Kernels, DecayingStateNeverBecomesDenormal) {
  const UseTarget use(GetParam());
  State state(std::vector<float>(kOddSize, 1), 1);
  const std::vector<float> zeros(kOddSize);
  for (std::uint64_t t = 1; t < 2000; ++t) {
    kernels::apply(store::rule_for({Adam{}, {}}, t, t), {{{{zeros.data()}}}}, state.parameters(),
                   kOddSize);
    ASSERT_EQ(
        std::ranges::count(state.memory, FP_SUBNORMAL, [](float x) { return std::fpclassify(x); }),
        0);
  }
}

TEST_P(Kernels, APartialSumStandsInForItsSources) {
  const UseTarget use(GetParam());
  Random random(5);
  std::vector<float> a = random.floats(kOddSize);
  const std::vector<float> b = random.floats(kOddSize);
  const std::vector<float> c = random.floats(kOddSize);
  std::vector<float> at_once(kOddSize);
  kernels::sum({{{a.data(), 0.1F}, {b.data(), 0.2F}, {c.data(), 0.7F}}}, at_once);
  kernels::sum({{{a.data(), 0.1F}, {b.data(), 0.2F}}}, a);
  kernels::sum({{{a.data(), 1}, {c.data(), 0.7F}}}, a);
  EXPECT_EQ(a, at_once);
}

TEST_P(Kernels, SquaredNormMatchesAPlainSum) {
  const UseTarget use(GetParam());
  const std::vector<float> values = Random(1).floats(70'001);
  double expected = 0;
  for (std::size_t i = 1; i < values.size(); ++i) expected += 0.25 * values[i] * values[i];
  EXPECT_NEAR(kernels::squared_norm({{{values.data(), 0.5F}}}, 1, 70'000), expected,
              expected * 1e-6);
}

TEST_P(Kernels, LargestMagnitudeFindsOneBadValueAnywhere) {
  const UseTarget use(GetParam());
  for (std::size_t at = 0; at < kOddSize; ++at) {
    std::vector<float> values(kOddSize, 1);
    values[at] = -3;
    EXPECT_EQ(kernels::largest_magnitude(values), 3);
    values[at] = -kInfinity;
    EXPECT_EQ(kernels::largest_magnitude(values), kInfinity);
    values[(at + 1) % kOddSize] = -std::numeric_limits<float>::quiet_NaN();
    EXPECT_TRUE(std::isnan(kernels::largest_magnitude(values)));
  }
}

std::vector<std::int64_t> compiled_targets() {
  std::vector<std::int64_t> targets;
  for (auto rest = static_cast<std::uint64_t>(HWY_TARGETS); rest != 0; rest &= rest - 1) {
    targets.push_back(std::int64_t{1} << std::countr_zero(rest));
  }
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, Kernels, ::testing::ValuesIn(compiled_targets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST(FlushDenormals, LastsAsLongAsItLives) {
  volatile float tiny = 1e-38F;
  {
    const FlushDenormals outer;
    { const FlushDenormals inner; }
    volatile float flushed = tiny / 4;
    EXPECT_EQ(std::bit_cast<std::uint32_t>(float{flushed}), 0U);
  }
  EXPECT_GT(tiny / 4, 0);
}

}  // namespace
}  // namespace shardwell::test
