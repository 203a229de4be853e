#pragma once

#include <span>
#include <string>

#include "client/operations/operation.h"
#include "client/variable.h"

namespace shardwell::client {

/// Declares a variable to ps 0, and sends its initial values if a ps asks for them.
class DeclareOperation final : public Operation {
 public:
  DeclareOperation(DeclaredVariables& variables, wire::DeclareVariable declaration,
                   std::span<const float> values)
      : Operation(Ordering::exclusive),
        variables_(variables),
        declaration_(std::move(declaration)),
        values_(values) {}

  /// Returns the variable, or throws a usage error if it was refused. REQUIRES: `done()`.
  [[nodiscard]] DeclaredVariable& variable() const;

 private:
  void start(ClientState& state) override { state.send(0, request_id(), declaration_); }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  DeclaredVariables& variables_;
  wire::DeclareVariable declaration_;
  std::span<const float> values_;
  DeclaredVariable* variable_ = nullptr;
  std::string refusal_;
};

/// Looks a variable up by name, and changes nothing about it.
class FindOperation final : public Operation {
 public:
  FindOperation(DeclaredVariables& variables, std::string name)
      : Operation(Ordering::exclusive), variables_(variables), name_(std::move(name)) {}

  /// Null if there is none. Throws a usage error if it is of the other kind. REQUIRES: `done()`.
  [[nodiscard]] DeclaredVariable* variable(bool is_table) const;

 private:
  void start(ClientState& state) override {
    state.send(0, request_id(), wire::FindVariable{name_});
  }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  DeclaredVariables& variables_;
  std::string name_;
  DeclaredVariable* variable_ = nullptr;
  bool is_table_ = false;
};

}  // namespace shardwell::client
