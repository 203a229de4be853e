#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "client/operations/commit.h"

namespace shardwell::client {

/// Reads the gradients that the open step would apply: the means over all its workers. It announces
/// the step's tensors as a commit does, and the ps ranks keep their sums for the real commit.
class MeanGradientsOperation final : public Operation {
 public:
  MeanGradientsOperation(PendingStep& step, std::vector<DeclaredVariable*> tensors)
      : Operation(Ordering::exclusive), step_(step), tensors_(std::move(tensors)) {}

  /// For each tensor. It is empty if no worker has pushed a gradient to that tensor.
  [[nodiscard]] std::vector<std::span<const float>> means() const;

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  void take_own();
  /// Where the tensor's mean goes. From now on it counts as having one.
  [[nodiscard]] std::span<float> room_for(wire::VariableId id);

  PendingStep& step_;
  std::vector<DeclaredVariable*> tensors_;
  std::map<wire::VariableId, DeclaredVariable*> by_id_;
  std::map<wire::VariableId, std::span<float>> means_;
  std::vector<std::shared_ptr<StagedTensor>> still_lent_;
  wire::PsIndex answered_ = 0;
};

}  // namespace shardwell::client
