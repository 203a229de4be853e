#include "train/model/cpu/network.h"

#include <gmock/gmock.h>

#include <deque>

#include "tests/support/random.h"
#include "train/model/loss_function.h"

namespace shardwell::test {
namespace {

using data::FileFormat;
using data::TaskKind;
using train::ModelKind;

/// A model with random weights, on four random samples.
class Gradients : public ::testing::TestWithParam<std::tuple<ModelKind, TaskKind, FileFormat>> {
 protected:
  Gradients()
      : architecture_(std::get<0>(GetParam()), encoding(), {7, 6}, 3), network_(architecture_) {
    for (const auto& [name, inputs, outputs] : architecture_.layers()) {
      layers_.push_back({add_parameters(inputs * outputs), add_parameters(outputs)});
      gradients_.push_back({analytic_.end()[-2], analytic_.back()});
    }
    const std::vector<float> features = random_.floats(4 * architecture_.inputs);
    batch_.size = 4;
    batch_.features.assign(features.begin(), features.end());
    batch_.ids.resize(4 * architecture_.fields);
    if (std::get<2>(GetParam()) == FileFormat::libsvm) {
      batch_.ids.resize(6);
      std::ranges::copy(random_.floats(6), std::back_inserter(batch_.values));
      batch_.ends = {2, 2, 3, 6};
    }
    if (std::get<2>(GetParam()) == FileFormat::table &&
        std::get<1>(GetParam()) == data::TaskKind::binary) {
      batch_.ids.resize(11);  // The two fields are bags.
      std::ranges::copy(random_.floats(11), std::back_inserter(batch_.values));
      batch_.ends = {1, 3, 4, 4, 5, 8, 9, 11};
    }
    batch_.labels = {0, 1, 1, 0};
    batch_.weights = {1, 2, 0.5, 1};
    add_parameters(architecture_.has_wide_table() ? batch_.ids.size() * architecture_.outputs : 0);
    add_parameters(architecture_.has_embeddings() ? batch_.ids.size() * 3 : 0);
  }

  static data::FeatureEncoding encoding() {
    const auto [kind, task, format] = GetParam();
    data::FeatureEncoding encoding{{format}};
    if (format != FileFormat::libsvm) encoding.scales.resize(5);
    if (format == FileFormat::table)
      encoding.schema.columns.assign(2, {"", data::ColumnKind::category});
    encoding.target = {task, {"a", "b", "c"}};
    return encoding;
  }

  std::vector<float>& add_parameters(std::size_t count) {
    analytic_.emplace_back(count, 99.0F);
    std::vector<float>& values = parameters_.emplace_back(random_.floats(count));
    for (float& value : values) value *= 0.7F;
    return values;
  }

  double loss() {
    std::ranges::copy(parameters_.end()[-2], network_.wide_rows(batch_).begin());
    std::ranges::copy(parameters_.back(), network_.embeddings(batch_).begin());
    std::vector<train::Outcome> outcomes;
    const train::LossFunction objective{std::get<1>(GetParam()), {1, 1.5, 1}};
    objective.apply(network_.forward(layers_, batch_, {0.2, 1, 10}), batch_, outcomes);
    double sum = 0;
    for (const train::Outcome& outcome : outcomes)
      sum += static_cast<double>(outcome.loss * outcome.weight);
    return sum / 4;
  }

  Random random_{2};
  train::Architecture architecture_;
  train::Network network_;
  std::deque<std::vector<float>> parameters_;  // The layers', the wide rows, the embeddings.
  std::deque<std::vector<float>> analytic_;
  std::vector<train::Layer<const float>> layers_;
  std::vector<train::Layer<float>> gradients_;
  data::Batch batch_;
};

TEST_P(Gradients, MatchFiniteDifferences) {
  const double here = loss();
  network_.backward(layers_, batch_, gradients_);
  std::copy_n(network_.wide_rows(batch_).begin(), analytic_.end()[-2].size(),
              analytic_.end()[-2].begin());
  std::copy_n(network_.embeddings(batch_).begin(), analytic_.back().size(),
              analytic_.back().begin());

  constexpr float kStep = 2e-3F;
  for (std::size_t p = 0; p < parameters_.size(); ++p) {
    EXPECT_TRUE(analytic_[p].empty() ||
                std::ranges::count(analytic_[p], 0) < std::ssize(analytic_[p]));
    for (std::size_t i = 0; i < parameters_[p].size(); ++i) {
      const float original = std::exchange(parameters_[p][i], parameters_[p][i] + kStep);
      const double right = (loss() - here) / kStep;
      parameters_[p][i] = original - kStep;
      const double left = (here - loss()) / kStep;
      parameters_[p][i] = original;
      // The two slopes differ where the step crosses the corner of a ReLU.
      ASSERT_NEAR(analytic_[p][i], (left + right) / 2, 1e-3 + std::abs(left - right) / 2)
          << p << ", " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Gradients,
    ::testing::Combine(::testing::Values(ModelKind::linear, ModelKind::mlp, ModelKind::wide_deep),
                       ::testing::Values(TaskKind::binary, TaskKind::multiclass,
                                         TaskKind::regression),
                       ::testing::Values(FileFormat::table, FileFormat::libsvm, FileFormat::idx)));

}  // namespace
}  // namespace shardwell::test
