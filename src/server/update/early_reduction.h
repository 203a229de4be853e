#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/update/dense_reducer.h"

namespace shardwell::server {

/// Starts a sync step's pending sums from the workers' offers, before anyone has committed.
///
/// It guesses that the step will be like the last one with samples: the same workers, and no
/// clipping. A wrong guess costs only time, since the step takes over a sum only if that is of the
/// pushes that it has.
class EarlyReduction {
 public:
  EarlyReduction(const wire::JobContext& context, ServedVariables& variables, DenseReducer& reducer)
      : context_(context), variables_(variables), reducer_(reducer) {}

  void receive(wire::WorkerIndex worker, const wire::Offer& offer);
  /// Forgets the worker's offers, and abandons the sums that have them.
  void withdraw(wire::WorkerIndex worker);

  /// Returns the sum of these pushes: the one that was started early, or else a new one.
  /// `rate` is the learning rate that the step sets for the variable, if it does.
  [[nodiscard]] std::shared_ptr<PendingSum> take_or_start(const DenseInput& input,
                                                          std::optional<double> rate);
  /// Keeps a sum that was only read, for the step that follows.
  void put_back(wire::VariableId id, std::shared_ptr<PendingSum> sum) {
    sums_[id] = std::move(sum);
  }
  /// A job that asks for a norm once is likely to do so in every step.
  void expect_norms() { reducer_.measure_from_now_on(); }
  /// Abandons the sums that have not been taken, and starts none until `expect_step_after`.
  void pause();

  /// Call it when a step has been applied. It forgets the offers of that step's workers.
  void expect_step_after(const StepResult& step, std::vector<wire::WorkerIndex> workers,
                         bool was_predictable);

 private:
  struct Offered {
    wire::Push push;
    std::uint64_t samples = 0;
    std::optional<double> rate{};
  };
  using OffersByWorker = std::map<wire::WorkerIndex, Offered>;

  void start_if_all_offered(wire::VariableId id, const OffersByWorker& offers);
  [[nodiscard]] std::optional<UpdateBasis> guess_basis(wire::VariableId id,
                                                       std::optional<double> rate) const;

  wire::JobContext context_;
  ServedVariables& variables_;
  DenseReducer& reducer_;
  std::map<wire::VariableId, OffersByWorker> offers_;
  std::map<wire::VariableId, std::shared_ptr<PendingSum>> sums_;
  std::vector<wire::WorkerIndex> expected_;       // Ascending. Empty while paused.
  std::vector<wire::WorkerIndex> last_trainers_;  // The workers of the last step with samples.
  std::uint64_t next_step_ = 0;
  bool sends_previews_ = false;
};

}  // namespace shardwell::server
