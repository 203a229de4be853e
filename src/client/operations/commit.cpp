#include "client/operations/commit.h"

#include <algorithm>
#include <vector>

namespace shardwell::client {

bool CommitOperation::advance(ClientState& state) {
  if (!is_announced_ && step_.gpu_check.is_done()) {
    announce(state);
    return is_announced_ = true;
  }
  if (applied_ < state.ps_count() || (state.gpu && state.gpu->has_passes())) return false;
  if (state.gpu) state.gpu->offer(nullptr);
  state.should_stop |= result_.should_stop;
  result_.should_stop = state.should_stop;
  state.last_step = result_.number;
  step_ = {};
  finish();
  return true;
}

void CommitOperation::announce(ClientState& state) {
  if (step_.samples == 0) {  // A mean over no samples has no weight, and may be NaN.
    const auto is_gradient = [](const auto& entry) {
      return entry.second->kind() == wire::PushKind::gradient;
    };
    std::erase_if(step_.pushes, is_gradient);
    std::erase_if(step_.gpu_pushes, is_gradient);
    std::erase_if(step_.row_pushes, is_gradient);
  }
  for (const auto& [id, staged] : step_.row_pushes) staged->seal(state);
  for (const auto& [id, staged] : step_.pushes) {
    staged->end_loan();
    if (step_.offers) step_.offers->add(staged);
  }
  // The rest of the gradients can start on their way before ps 0 has heard from every worker.
  if (step_.offers) step_.offers->send(state, step_.rates);
  ++state.era;

  wire::Commit common{.samples = step_.samples, .fault = find_fault(state)};
  for (const auto& [variable, lr] : step_.rates) common.rates.push_back({variable, lr});
  for (const auto& [id, staged] : step_.gpu_pushes) common.pushes.push_back(staged->push());
  if (state.gpu) state.gpu->offer(&step_.gpu_pushes);

  std::vector<wire::Commit> commits(state.ps_count(), common);
  for (const auto& [id, staged] : step_.pushes) {
    DeclaredVariable& variable = staged->variable();
    for (const auto& shard : variable.shards)
      commits[shard.ps].pushes.push_back(staged->announce(state, shard));
    variable.pushes_per_step = staged->pushes();
    variable.was_pulled = false;
  }
  commits.front().needs_prepare = needs_prepare(state);
  commits.front().remembered = std::move(step_.remembered);
  commits.front().completed = std::move(step_.completed);
  commits.front().clip_norm = step_.clip_norm;
  state.sits_out = false;
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    for (const auto& [id, staged] : step_.row_pushes) {
      commits[ps].row_pushes.push_back(staged->push(state, ps));
    }
    commits[ps].bytes_read = std::exchange(state.bytes_read[ps], 0);
    state.send(ps, request_id(), std::move(commits[ps]));
  }
}

void CommitOperation::receive(ClientState& state, wire::PsIndex from,
                              const wire::Reply::Body& reply) {
  if (const auto* fetch = std::get_if<wire::FetchRows>(&reply)) {
    const StagedRows& staged = *step_.row_pushes.at(fetch->variable);
    const store::SparseRows rows = staged.rows().slice(fetch->keys, staged.width());
    return state.send(
        from, request_id(),
        wire::PushedRows{fetch->slice, fetch->part, rows.keys, rows.notes, rows.values});
  }
  const auto& [result, confirmed] = expect<wire::StepApplied>(reply);
  for (const wire::VariableId id : confirmed)
    step_.pushes.at(id)->variable().shard_on(from).confirmed_in = state.era;
  result_ = result;
  ++applied_;
}

bool CommitOperation::needs_prepare(const ClientState& state) const {
  const auto is_mapped_by_all = [&](const auto& entry) {
    return std::ranges::all_of(state.context.roster.ps(), [&](wire::Rank ps) {
      return state.context.port.is_mapped_by(ps, entry.second->address());
    });
  };
  return !std::ranges::all_of(step_.pushes, is_mapped_by_all) ||
         !std::ranges::all_of(step_.row_pushes, is_mapped_by_all);
}

std::string CommitOperation::find_fault(const ClientState& state) const {
  if (const auto fault = step_.gpu_check.fault(step_.gpu_pushes))
    return state.describe() + " " + *fault;
  for (const auto& [id, staged] : step_.pushes) {
    if (const auto fault = staged->fault()) return state.describe() + " " + *fault;
  }
  for (const auto& [id, staged] : step_.row_pushes) {
    if (const auto fault = staged->fault()) return state.describe() + " " + *fault;
  }
  return {};
}

}  // namespace shardwell::client
