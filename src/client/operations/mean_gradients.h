#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "client/operations/commit.h"

namespace shardwell::client {

/// Reads the gradients that the open step would apply, which are means over all its workers, or
/// their norms. It announces the step as a commit does, and the ps ranks keep their sums for the
/// real commit.
class MeanGradientsOperation final : public Operation {
 public:
  /// `step` is a copy of the open step, and shares its pushes.
  MeanGradientsOperation(PendingStep step, std::span<DeclaredVariable* const> tensors,
                         bool reads_norms);

  /// It is empty if no worker has pushed a gradient to that tensor.
  [[nodiscard]] std::span<const float> mean_of(wire::VariableId tensor) const;
  [[nodiscard]] double norm_of(wire::VariableId variable) const;

 private:
  bool advance(ClientState& state) override;
  void announce(ClientState& state);
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  /// Where the tensor's mean goes. From now on it counts as having one.
  [[nodiscard]] std::span<float> room_for(wire::VariableId id);

  PendingStep step_;
  std::map<wire::VariableId, DeclaredVariable*> tensors_;
  bool reads_norms_;
  std::vector<std::shared_ptr<StagedTensor>> still_lent_;
  bool is_announced_ = false;
  wire::PsIndex answered_ = 0;

  std::map<wire::VariableId, std::span<float>> means_;
  std::map<wire::VariableId, double> norms_;
  bool is_rejected_ = false;
};

}  // namespace shardwell::client
