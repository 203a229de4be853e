#pragma once

#include <span>
#include <string>

#include "client/operation.h"
#include "client/variable.h"

namespace shardwell::client {

/// Asks ps 0 for a variable, and hands out its first values if they are wanted.
class DeclareOperation final : public Operation {
 public:
  DeclareOperation(Variables& variables, store::VariableSpec spec, std::span<const float> values,
                   bool identifies_run)
      : Operation(Ordering::exclusive),
        variables_(variables),
        spec_(std::move(spec)),
        values_(values),
        identifies_run_(identifies_run) {}

  /// Once done: the variable, or a usage error that says why it was refused.
  [[nodiscard]] Variable& variable() const;

 private:
  void start(Link& link) override { link.send(0, ticket(), wire::Declare{spec_, identifies_run_}); }
  void receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) override;
  [[nodiscard]] Variable describe(const wire::Declared& declared) const;

  Variables& variables_;
  store::VariableSpec spec_;
  std::span<const float> values_;
  bool identifies_run_;
  Variable* variable_ = nullptr;
  std::string refusal_;
};

}  // namespace shardwell::client
