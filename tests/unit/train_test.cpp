#include <gmock/gmock.h>

#include <deque>
#include <numeric>

#include "data/shuffle.h"
#include "shardwell/buffer.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"
#include "train/loss.h"
#include "train/mlp.h"

namespace shardwell::test {
namespace {

using train::Matrix;

void randomize(Buffer<float> values, Random& random) {
  std::ranges::copy(random.floats(values.size()), values.data());
}

class MlpGradients : public ::testing::TestWithParam<double> {};

TEST_P(MlpGradients, MatchFiniteDifferences) {
  Random random(2);
  const std::vector<std::size_t> widths{5, 7, 6, 3};
  std::deque<std::vector<float>> parameters;
  std::deque<std::vector<float>> analytic;
  std::vector<train::Layer<const float>> layers;
  std::vector<train::Layer<float>> gradients;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    const std::size_t size = widths[i - 1] * widths[i];
    layers.push_back({parameters.emplace_back(random.floats(size)),
                      parameters.emplace_back(random.floats(widths[i]))});
    gradients.push_back(
        {analytic.emplace_back(size, 99.0F), analytic.emplace_back(widths[i], 99.0F)});
  }
  Matrix inputs(4, 5);
  randomize(inputs, random);
  const std::vector<float> labels{0, 2, 1, 2};
  train::Mlp network;
  const auto loss = [&] {
    train::Tally tally;
    train::cross_entropy(network.forward(layers, inputs, {GetParam(), 1, 10}), labels, tally);
    return tally.loss / tally.samples;
  };
  const double here = loss();
  network.backward(layers, inputs, gradients);

  constexpr float kStep = 1e-3F;
  for (std::size_t p = 0; p < parameters.size(); ++p) {
    EXPECT_THAT(analytic[p], ::testing::Contains(::testing::Ne(0)));
    for (std::size_t i = 0; i < parameters[p].size(); ++i) {
      const float original = std::exchange(parameters[p][i], parameters[p][i] + kStep);
      const double right = (loss() - here) / kStep;
      parameters[p][i] = original - kStep;
      const double left = (here - loss()) / kStep;
      parameters[p][i] = original;
      // The two slopes differ where the step crosses the corner of a ReLU.
      ASSERT_NEAR(analytic[p][i], (left + right) / 2, 1e-3 + std::abs(left - right) / 2)
          << p << ", " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Dropout, MlpGradients, ::testing::Values(0.0, 0.3));

TEST(Mlp, DropoutKeepsTheMeanAndFollowsTheSampleNotTheBatch) {
  const std::vector<float> ones(2000, 1);
  const std::vector<float> zeros(2000);
  const std::vector<train::Layer<const float>> layers{{ones, zeros}, {ones, {zeros.data(), 1}}};
  train::Mlp network;
  const Matrix whole = network.forward(layers, Matrix::Ones(4, 1), {0.5, 9, 100});
  EXPECT_NEAR(whole.mean(), 2000, 100);
  EXPECT_NE(whole(0), whole(1));
  EXPECT_EQ(network.forward(layers, Matrix::Ones(2, 1), {0.5, 9, 102}), whole.bottomRows(2));
}

TEST(CrossEntropy, SurvivesHugeLogits) {
  Matrix logits{{1000, 0}, {1000, 0}};
  train::Tally tally;
  train::cross_entropy(logits, std::vector<float>{0, 1}, tally);
  EXPECT_EQ(tally.loss, 1000);
  EXPECT_EQ(tally.correct, 1);
  EXPECT_TRUE(logits.isApprox(Matrix{{0, 0}, {0.5, -0.5}}));
}

TEST(Shuffle, EachPassIsANewPermutation) {
  for (const std::uint64_t size : {1U, 2U, 3U, 16U, 17U, 1000U, 4097U}) {
    const data::Shuffle order(size, 5);
    std::vector<std::uint64_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    std::vector<std::vector<std::uint64_t>> passes(2);
    for (std::uint64_t at = 0; at < 2 * size; ++at) passes[at / size].push_back(order.at(at));
    EXPECT_TRUE(size < 16 || (passes[0] != passes[1] && passes[0] != all));
    for (auto& pass : passes) {
      std::ranges::sort(pass);
      EXPECT_EQ(pass, all);
    }
  }
}

TEST(Buffer, TakesEigenObjectsButNotViewsWithGaps) {
  Matrix matrix(4, 6);
  EXPECT_EQ(Buffer<float>(matrix).size(), 24U);
  EXPECT_EQ(Buffer<float>(matrix.row(1)).data(), &matrix(1, 0));
  EXPECT_EQ(Buffer<const float>(matrix.topRows(2)).size(), 12U);
  EXPECT_THAT([&] { return Buffer<float>(matrix.col(1)); }, Fails(ErrorCategory::usage, "gaps"));
  EXPECT_THAT([&] { return Buffer<float>(matrix.leftCols(2)); },
              Fails(ErrorCategory::usage, "gaps"));
}

}  // namespace
}  // namespace shardwell::test
