#include "train/model/checkpoint_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "shardwell/error.h"
#include "train/run_state.h"

namespace shardwell::train {
namespace {

[[noreturn]] void refuse_checkpoint(const CheckpointReader& checkpoint, std::string_view why) {
  throw Error(ErrorCategory::input, fmt::format("{} {}", checkpoint.path().string(), why));
}

ModelMetadata facts_in(const CheckpointReader& checkpoint) {
  std::optional<RunState> state = run_state_in(checkpoint.bytes());
  if (!state) {
    refuse_checkpoint(checkpoint,
                      "was not written by shardwell train. shardwell export gives its weights");
  }
  if (!state->calibration && state->encoding.target.task == data::TaskKind::binary) {
    refuse_checkpoint(checkpoint,
                      "is of shardwell 0.1.0, which did not store the threshold. Use its job's "
                      "model file");
  }
  const auto extent = [&](const std::string& name) {
    const CheckpointReader::Variable* const variable = checkpoint.find(name);
    return variable != nullptr && variable->shape.size() == 1
               ? static_cast<std::size_t>(variable->shape.front())
               : 0;
  };
  std::vector<std::size_t> hidden;
  while (extent(fmt::format("fc{}.bias", hidden.size() + 2)) > 0)
    hidden.push_back(extent(fmt::format("fc{}.bias", hidden.size() + 1)));
  const ModelKind kind = extent("fc1.bias") == 0      ? ModelKind::linear
                         : extent("linear.bias") == 0 ? ModelKind::mlp
                                                      : ModelKind::wide_deep;
  Architecture architecture(kind, state->encoding, std::move(hidden),
                            std::max<std::size_t>(1, extent(kEmbeddingTable)));
  if (architecture.flags() != state->model)
    refuse_checkpoint(checkpoint, "does not have the variables of its model");
  const auto [logit_offset, threshold] = state->calibration.value_or(RunState::Calibration{});
  return {std::move(state->encoding), std::move(architecture), logit_offset, threshold};
}

}  // namespace

CheckpointModel::CheckpointModel(CheckpointReader checkpoint)
    : checkpoint_(std::move(checkpoint)), metadata_(facts_in(checkpoint_)) {
  const Architecture& architecture = metadata_.architecture;
  for (const auto& [name, inputs, outputs] : architecture.layers())
    layers_.push_back({load(name + ".weight", inputs * outputs), load(name + ".bias", outputs)});
  if (architecture.has_wide_table()) checkpoint_.prepare(kWideTable);
  if (architecture.has_embeddings()) checkpoint_.prepare(kEmbeddingTable);
}

std::span<const float> CheckpointModel::load(const std::string& tensor, std::size_t size) {
  if (size == 0) return {};
  data::Floats& values = tensors_.emplace_back(size);
  checkpoint_.read(tensor, values);
  return values;
}

}  // namespace shardwell::train
