#include "client/operations/declare.h"

#include "client/staging/staged_tensor.h"

namespace shardwell::client {

DeclaredVariable& DeclareOperation::variable() const {
  if (variable_ == nullptr) throw Error(ErrorCategory::usage, refusal_);
  return *variable_;
}

void DeclareOperation::receive(ClientState& state, wire::PsIndex from,
                               const wire::Reply::Body& reply) {
  if (const auto* fetch = std::get_if<wire::FetchChunk>(&reply)) {
    return answer_fetch(state, from, request_id(), *fetch, values_);
  }
  if (const auto* refused = std::get_if<wire::Refused>(&reply)) {
    refusal_ = refused->reason;
  } else {
    const auto& declared = expect<wire::VariableDeclared>(reply);
    const auto [entry, is_new] = variables_.try_emplace(declared.variable, describe(declared));
    variable_ = &entry->second;
    if (is_new && !spec_.is_table) state.tensor_floats += variable_->size;
  }
  finish();
}

DeclaredVariable DeclareOperation::describe(const wire::VariableDeclared& declared) const {
  DeclaredVariable variable;
  variable.id = declared.variable;
  variable.name = spec_.name;
  variable.shape = spec_.shape;
  variable.size = spec_.size();
  variable.room = declared.placement.widest() * declared.addresses.size();
  variable.has_optimizer = !std::holds_alternative<NoOptimizer>(spec_.config.optimizer);
  for (wire::PsIndex ps = 0; ps + 1 < declared.placement.bounds.size(); ++ps) {
    const store::ShardLayout layout(declared.placement, ps);
    if (layout.chunks() > 0) variable.shards.push_back({ps, layout, declared.addresses[ps]});
  }
  return variable;
}

}  // namespace shardwell::client
