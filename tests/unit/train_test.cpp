#include <gmock/gmock.h>

#include "shardwell/buffer.h"
#include "tests/support/errors.h"
#include "train/model/cpu/mlp.h"
#include "train/model/loss_function.h"

namespace shardwell::test {
namespace {

using train::Matrix;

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

TEST(Objective, SurvivesHugeLogits) {
  data::Batch batch;
  batch.size = 2;
  batch.labels = {0, 1};
  std::vector<train::Outcome> outcomes;
  Matrix logits{{1000, 0}, {1000, 0}};
  train::LossFunction{data::TaskKind::multiclass}.apply(logits, batch, outcomes);
  EXPECT_EQ(std::pair(outcomes[0].loss, outcomes[1].loss), std::pair(0.0F, 1000.0F));
  EXPECT_TRUE(logits.isApprox(Matrix{{0, 0}, {0.5, -0.5}}));

  logits = Matrix::Constant(2, 1, -1000);
  train::LossFunction{data::TaskKind::binary}.apply(logits, batch, outcomes);
  EXPECT_EQ(std::pair(outcomes[0].loss, outcomes[1].loss), std::pair(0.0F, 1000.0F));
  EXPECT_EQ(std::pair(logits(0), logits(1)), std::pair(0.0F, -0.5F));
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
