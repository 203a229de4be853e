#include "client/operations/mean_gradients.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "client/operations/pull.h"

namespace shardwell::client {

MeanGradientsOperation::MeanGradientsOperation(PendingStep step,
                                               std::span<DeclaredVariable* const> tensors,
                                               bool reads_norms)
    : Operation(Ordering::exclusive), step_(std::move(step)), reads_norms_(reads_norms) {
  for (DeclaredVariable* const tensor : tensors) tensors_[tensor->id] = tensor;
}

bool MeanGradientsOperation::advance(ClientState& state) {
  if (!is_announced_ && step_.gpu_check.is_done()) {
    announce(state);
    return is_announced_ = true;
  }
  if (answered_ < state.ps_count() || (state.gpu && state.gpu->has_passes())) return false;
  if (state.gpu) state.gpu->send_in_rounds(nullptr);
  for (const auto& [id, tensor] : tensors_) {
    if (is_rejected_) std::ranges::fill(room_for(id), std::numeric_limits<float>::quiet_NaN());
  }
  for (const auto& staged : std::exchange(still_lent_, {})) staged->lend();
  step_ = {};
  finish();
  return true;
}

void MeanGradientsOperation::announce(ClientState& state) {
  for (const auto& [id, staged] : step_.pushes) {
    if (staged->is_being_written()) still_lent_.push_back(staged);
  }
  std::vector<wire::Commit> commits = step_.announce(state);
  if (step_.offers) step_.offers->note_offered();
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    std::vector<wire::VariableId>& reads = commits[ps].reads.emplace();
    for (const auto& [id, tensor] : tensors_) reads.push_back(id);
    commits[ps].reads_norms = reads_norms_;
    state.send(ps, request_id(), std::move(commits[ps]));
  }
}

void MeanGradientsOperation::receive(ClientState& state, wire::PsIndex from,
                                     const wire::Reply::Body& reply) {
  if (const auto* const fetch = std::get_if<wire::FetchRows>(&reply))
    return state.send(from, request_id(),
                      step_.row_pushes.at(fetch->variable)->answer(state, *fetch));
  if (const auto* const chunk = std::get_if<wire::PullChunk>(&reply))
    return store_chunk(state, *chunk, room_for(chunk->variable));
  const auto& sent = expect<wire::MeansSent>(reply);
  for (const auto& [variable, norm] : sent.norms) norms_[variable] = norm;
  is_rejected_ = sent.is_rejected;
  *step_.samples_read = std::min(*step_.samples_read, sent.samples);
  ++answered_;
}

std::span<float> MeanGradientsOperation::room_for(wire::VariableId id) {
  DeclaredVariable& tensor = *tensors_.at(id);
  if (tensor.mean.size() == 0) tensor.mean = store::PageBuffer(tensor.size * sizeof(float));
  return means_[id] = tensor.mean.as<float>().first(tensor.size);
}

std::span<const float> MeanGradientsOperation::mean_of(wire::VariableId tensor) const {
  const auto mean = means_.find(tensor);
  return mean != means_.end() ? mean->second : std::span<float>();
}

double MeanGradientsOperation::norm_of(wire::VariableId variable) const {
  if (is_rejected_) return std::numeric_limits<double>::quiet_NaN();
  const auto norm = norms_.find(variable);
  return norm != norms_.end() ? norm->second : 0;
}

}  // namespace shardwell::client
