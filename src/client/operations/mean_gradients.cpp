#include "client/operations/mean_gradients.h"

#include <algorithm>
#include <limits>

#include "client/operations/pull.h"

namespace shardwell::client {

void MeanGradientsOperation::start(ClientState& state) {
  for (DeclaredVariable* const tensor : tensors_) by_id_[tensor->id] = tensor;
  if (state.context.settings.mode != Mode::sync) return take_own();

  for (const auto& [id, staged] : step_.pushes) {
    if (staged->is_being_written() && step_.samples > 0) still_lent_.push_back(staged);
  }
  // A step of no samples drops its gradients, but its caller may still be writing them.
  PendingStep shown = step_;
  std::vector<wire::Commit> commits = shown.announce_tensors(state);
  if (step_.offers) step_.offers->note_offered();
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    commits[ps].reads.emplace();
    for (const auto& [id, tensor] : by_id_) commits[ps].reads->push_back(id);
    state.send(ps, request_id(), std::move(commits[ps]));
  }
}

// In async mode a step has only this worker's gradients.
void MeanGradientsOperation::take_own() {
  for (const auto& [id, staged] : step_.pushes) {
    if (step_.samples > 0 && staged->kind() == wire::PushKind::gradient && by_id_.contains(id))
      std::ranges::copy(staged->values(), room_for(id).begin());
  }
  finish();
}

void MeanGradientsOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                                     const wire::Reply::Body& reply) {
  if (const auto* const chunk = std::get_if<wire::PullChunk>(&reply))
    return store_chunk(state, *chunk, room_for(chunk->variable));
  const bool is_rejected = expect<wire::MeansSent>(reply).is_rejected;
  if (++answered_ < state.ps_count()) return;
  for (const auto& [id, tensor] : by_id_) {
    if (is_rejected) std::ranges::fill(room_for(id), std::numeric_limits<float>::quiet_NaN());
  }
  for (const auto& staged : std::exchange(still_lent_, {})) staged->lend();
  finish();
}

std::span<float> MeanGradientsOperation::room_for(wire::VariableId id) {
  DeclaredVariable& tensor = *by_id_.at(id);
  if (tensor.mean.size() == 0) tensor.mean = store::PageBuffer(tensor.size * sizeof(float));
  return means_[id] = tensor.mean.as<float>().first(tensor.size);
}

std::vector<std::span<const float>> MeanGradientsOperation::means() const {
  std::vector<std::span<const float>> all;
  for (const DeclaredVariable* const tensor : tensors_) {
    const auto mean = means_.find(tensor->id);
    all.push_back(mean != means_.end() ? mean->second : std::span<float>());
  }
  return all;
}

}  // namespace shardwell::client
