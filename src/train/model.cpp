#include "train/model.h"

#include <fmt/format.h>

#include "train/safetensors.h"

namespace shardwell::train {

Model::Model(Worker& worker, std::span<const std::size_t> widths, const TensorOptions& options)
    : forecasts_(widths.size() - 1) {
  TensorOptions weight = options;
  TensorOptions bias = options;
  weight.init = Glorot{};
  bias.init = Constant{};
  for (std::size_t i = 1; i < widths.size(); ++i) {
    variables_.push_back(
        {worker.tensor(fmt::format("fc{}.weight", i), {widths[i - 1], widths[i]}, weight),
         worker.tensor(fmt::format("fc{}.bias", i), {widths[i]}, bias)});
  }
}

std::size_t Model::parameters() const {
  std::size_t total = 0;
  for (const auto& [weight, bias] : variables_) total += weight.size() + bias.size();
  return total;
}

void Model::pull() {
  layers_.clear();
  for (const auto& [weight, bias] : variables_) layers_.push_back({weight.view(), bias.view()});
}

void Model::forecast() {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    layers_[i].weight = forecasts_[i].advance(layers_[i].weight);
  }
}

Tally Model::train(const data::Batch& batch, const Dropout& dropout, Step& step) {
  gradients_.clear();
  for (const auto& [weight, bias] : variables_) {
    gradients_.push_back({step.gradient(weight), step.gradient(bias)});
  }
  Tally tally;
  cross_entropy(network_.forward(layers_, inputs_of(batch), dropout), batch.labels, tally);
  network_.backward(layers_, inputs_of(batch), gradients_);
  return tally;
}

void Model::evaluate(const data::Batch& batch, Tally& tally) {
  cross_entropy(network_.forward(layers_, inputs_of(batch)), batch.labels, tally);
}

ConstMatrixView Model::inputs_of(const data::Batch& batch) const {
  return Eigen::Map<const Matrix>(batch.features.data(), static_cast<Eigen::Index>(batch.size),
                                  variables_.front().weight.shape().extents().front());
}

// Weights are stored as [outputs, inputs], which is how torch.nn.Linear holds them.
void Model::save(const std::filesystem::path& path, float input_divisor) const {
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto& [weight, bias] : variables_) {
    entries.push_back({.name = weight.name(), .shape = {bias.size(), weight.size() / bias.size()}});
    entries.push_back({.name = bias.name(), .shape = {bias.size()}});
  }
  SafetensorsWriter file(path, entries,
                         {{"format", "pt"},
                          {"shardwell_format", "1"},
                          {"model", "mlp"},
                          {"input_divisor", fmt::format("{}", input_divisor)}});
  for (const auto& [weight, bias] : layers_) {
    const Matrix transposed = as_matrix(weight, weight.size() / bias.size()).transpose();
    file.write(std::as_bytes(Buffer<const float>(transposed).span()));
    file.write(std::as_bytes(bias));
  }
  file.commit();
}

}  // namespace shardwell::train
