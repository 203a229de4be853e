#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "client/operation.h"
#include "client/staged.h"
#include "client/staged_rows.h"

namespace shardwell::client {

/// A step, as far as it has been filled.
struct Draft {
  std::uint64_t samples = 0;
  std::map<wire::VariableId, std::shared_ptr<Staged>> pushes;
  std::map<wire::VariableId, std::shared_ptr<StagedRows>> row_pushes;
  std::map<wire::VariableId, double> rates;
};

/// Checks a step, announces it to every ps, and serves their fetches until all have applied it.
class CommitOperation final : public Operation {
 public:
  explicit CommitOperation(Draft draft)
      : Operation(Ordering::exclusive), draft_(std::move(draft)) {}

  [[nodiscard]] const StepResult& result() const { return result_; }

 private:
  void start(Link& link) override;
  void receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) override;
  [[nodiscard]] std::string find_fault(const Link& link) const;

  Draft draft_;
  wire::PsIndex applied_ = 0;
  StepResult result_;
};

}  // namespace shardwell::client
