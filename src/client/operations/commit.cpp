#include "client/operations/commit.h"

#include <algorithm>
#include <vector>

namespace shardwell::client {
namespace {

template <class Pushes>
void drop_gradients(Pushes& pushes) {
  std::erase_if(pushes,
                [](const auto& entry) { return entry.second->kind() == wire::PushKind::gradient; });
}

template <class Pushes>
std::optional<std::string> first_fault(const Pushes& pushes) {
  for (const auto& [id, staged] : pushes) {
    if (auto fault = staged->fault()) return fault;
  }
  return std::nullopt;
}

/// Whether every ps can read the pushes in place, and so would still have them if the worker died.
template <class Pushes>
bool are_mapped_by_all(const ClientState& state, const Pushes& pushes) {
  return std::ranges::all_of(pushes, [&](const auto& entry) {
    const wire::Address address = entry.second->address();
    return address && state.is_mapped_by_every_ps(address);
  });
}

}  // namespace

std::string PendingStep::fault(const ClientState& state) const {
  auto found = gpu_check.fault(gpu_pushes);
  if (!found) found = first_fault(pushes);
  if (!found) found = first_fault(row_pushes);
  return found ? state.describe() + " " + *found : "";
}

std::vector<wire::Commit> PendingStep::announce(ClientState& state, bool leaves_check_to_gpu) {
  if (samples == 0) {
    drop_gradients(pushes);
    drop_gradients(gpu_pushes);
    drop_gradients(row_pushes);
  }
  for (const auto& [id, staged] : row_pushes) staged->seal(state);
  for (const auto& [id, staged] : pushes) {
    staged->end_loan();
    if (offers) offers->add(staged);
  }
  // The rest of the gradients can start on their way before ps 0 has heard from every worker.
  if (offers && gpu_pushes.empty()) offers->send(state, rates);

  wire::Commit common{.samples = samples, .scale = scale};
  if (leaves_check_to_gpu) {
    common.vetoes = wire::address_of(gpu_check.vetoes());
  } else {
    common.fault = fault(state);
  }
  for (const auto& [variable, lr] : rates) common.rates.push_back({variable, lr});
  for (const auto& [id, staged] : gpu_pushes) common.pushes.push_back(staged->push());

  std::vector<wire::Commit> commits(state.ps_count(), common);
  for (const auto& [id, staged] : pushes) {
    for (DeclaredVariable::Shard& shard : staged->variable().shards)
      commits[shard.ps].pushes.push_back(staged->announce(state, shard));
  }
  for (const auto& [id, staged] : row_pushes) {
    for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps)
      commits[ps].row_pushes.push_back(staged->push(state, ps));
  }
  commits.front().needs_prepare =
      !are_mapped_by_all(state, pushes) || !are_mapped_by_all(state, row_pushes);
  if (state.gpu) state.gpu->send_in_rounds(&gpu_pushes, gpu_check.end());
  state.sits_out = false;
  return commits;
}

bool CommitOperation::advance(ClientState& state) {
  if (!is_announced_) {
    // The check includes gradients over no samples, which must not count.
    owes_check_ =
        state.context.can_veto_on_gpus() && step_.samples > 0 && !step_.gpu_pushes.empty();
    if (!owes_check_ && !step_.gpu_check.is_done()) return false;
    announce(state);
    return is_announced_ = true;
  }
  if (owes_check_) {
    if (!step_.gpu_check.is_done()) return false;
    state.send(0, request_id(), wire::PushesChecked{step_.fault(state)});
    owes_check_ = false;
    return true;
  }
  if (applied_ < state.ps_count() || (state.gpu && state.gpu->has_passes())) return false;
  if (state.gpu) state.gpu->end_commit();
  if (step_.samples_read && *step_.samples_read < result_.samples && state.holds_steps() &&
      !state.context.settings.is_elastic) {
    throw Error(ErrorCategory::usage,
                state.describe() +
                    " read a mean gradient that lacked some workers of its step, since they were "
                    "waiting in a collective. Read it on every worker, or after that collective");
  }
  state.should_stop |= result_.should_stop;
  result_.should_stop = state.should_stop;
  state.last_step = result_.number;
  step_ = {};
  finish();
  return true;
}

void CommitOperation::announce(ClientState& state) {
  std::vector<wire::Commit> commits = step_.announce(state, owes_check_);
  ++state.generation;
  state.gradient_bytes_beside_rows = 0;
  for (const auto& [id, staged] : step_.pushes) {
    if (staged->kind() == wire::PushKind::gradient && !step_.row_pushes.empty())
      state.gradient_bytes_beside_rows += staged->values().size_bytes();
    staged->variable().pushes_per_step = staged->pushes();
    staged->variable().was_pulled = false;
  }

  commits.front().remembered = std::move(step_.remembered);
  commits.front().completed = std::move(step_.completed);
  commits.front().clip_norm = step_.clip_norm;
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    commits[ps].bytes_read = std::exchange(state.bytes_read[ps], 0);
    state.send(ps, request_id(), std::move(commits[ps]));
  }
}

void CommitOperation::receive(ClientState& state, wire::PsIndex from,
                              const wire::Reply::Body& reply) {
  if (const auto* fetch = std::get_if<wire::FetchRows>(&reply))
    return state.send(from, request_id(),
                      step_.row_pushes.at(fetch->variable)->answer(state, *fetch));
  const auto& [result, confirmed] = expect<wire::StepApplied>(reply);
  for (const wire::ConfirmedPreview& preview : confirmed) confirm(state, from, preview);
  result_ = result;
  ++applied_;
}

void CommitOperation::confirm(ClientState& state, wire::PsIndex ps,
                              const wire::ConfirmedPreview& preview) {
  DeclaredVariable::Shard& shard = step_.pushes.at(preview.variable)->variable().shard_on(ps);
  const std::byte* const weights =
      preview.holder == state.worker
          ? shard.replica.data
          : state.context.port.map(state.context.roster.workers().at(preview.holder),
                                   preview.address, shard.layout.range().size() * sizeof(float));
  if (weights == nullptr) wire::malformed();
  shard.confirmed = reinterpret_cast<const float*>(weights);
  shard.confirmed_in = state.generation;
  if (preview.holder == state.worker) shard.revision = preview.revision;
}

}  // namespace shardwell::client
