#include "client/operations/declare.h"

#include <fmt/format.h>

#include "client/staging/staged_tensor.h"

namespace shardwell::client {
namespace {

DeclaredVariable& remember(ClientState& state, DeclaredVariables& variables,
                           const store::VariableSpec& spec,
                           const wire::VariableDeclared& declared) {
  const auto [entry, is_new] = variables.try_emplace(declared.variable);
  DeclaredVariable& variable = entry->second;
  if (!is_new) return variable;
  variable.id = declared.variable;
  variable.name = spec.name;
  variable.shape = spec.shape;
  variable.size = spec.size();
  variable.room = declared.placement.widest() * declared.addresses.size();
  variable.has_optimizer = !std::holds_alternative<NoOptimizer>(spec.config.optimizer);
  for (wire::PsIndex ps = 0; ps + 1 < declared.placement.bounds.size(); ++ps) {
    const store::ShardLayout layout(declared.placement, ps);
    if (layout.chunks() > 0) variable.shards.push_back({ps, layout, declared.addresses[ps]});
  }
  if (!spec.is_table) state.tensor_floats += variable.size;
  return variable;
}

}  // namespace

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
    variable_ =
        &remember(state, variables_, declaration_.spec, expect<wire::VariableDeclared>(reply));
  }
  finish();
}

DeclaredVariable* FindOperation::variable(bool is_table) const {
  if (variable_ == nullptr || is_table == is_table_) return variable_;
  throw Error(ErrorCategory::usage,
              fmt::format("\"{}\" is a {}", name_,
                          is_table_ ? "table, not a tensor" : "tensor, not a table"));
}

void FindOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                            const wire::Reply::Body& reply) {
  if (const auto& [spec, declared] = expect<wire::VariableFound>(reply); spec) {
    variable_ = &remember(state, variables_, *spec, declared);
    is_table_ = spec->is_table;
  }
  finish();
}

}  // namespace shardwell::client
