#pragma once

#include <span>
#include <string>

#include "client/operation.h"
#include "client/variable.h"

namespace shardwell::client {

/// Declares a variable to ps 0, and sends its initial values if a ps asks for them.
class DeclareOperation final : public Operation {
 public:
  DeclareOperation(Variables& variables, store::VariableSpec spec, std::span<const float> values,
                   bool identifies_run)
      : Operation(Ordering::exclusive),
        variables_(variables),
        spec_(std::move(spec)),
        values_(values),
        identifies_run_(identifies_run) {}

  /// Returns the variable, or throws a usage error if it was refused. REQUIRES: `done()`.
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
