#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "client/gpu/staged_gpu_tensor.h"
#include "client/operations/operation.h"
#include "client/staging/offer_queue.h"
#include "client/staging/staged_rows.h"
#include "client/staging/staged_tensor.h"

namespace shardwell::client {

/// What the worker has put into a step so far.
struct PendingStep {
  /// A lent gradient buffer that the ps cannot read in place. `mark_ready` pushes it, or else
  /// the commit.
  struct Loan {
    DeclaredVariable* variable = nullptr;
    device::Memory memory;
    std::optional<CudaStream> stream;  ///< Unset for pinned memory.
    bool is_pushed = false;

    [[nodiscard]] Buffer<float> buffer() const {
      auto* const data = device::as<float>(memory);
      return stream ? Buffer(data, variable->size, *stream) : Buffer(data, variable->size);
    }
  };

  std::uint64_t samples = 0;
  std::map<wire::VariableId, std::shared_ptr<StagedTensor>> pushes;
  std::map<wire::VariableId, std::shared_ptr<StagedRows>> row_pushes;
  OfferQueue::Rates rates;
  std::shared_ptr<OfferQueue> offers;  ///< Null unless the job streams its gradients.
  std::map<std::pair<wire::VariableId, bool>, Loan> loans;  ///< Keyed also by "is on the GPU".
  GpuPushes gpu_pushes;  ///< Replaces `pushes` when shards are on GPUs.
  GpuFiniteCheck gpu_check;
  std::optional<std::string> remembered;
  std::vector<wire::CompletedWork> completed;
  std::optional<double> clip_norm;
  float scale = 1;
  /// The fewest samples that a mean was over, if the worker has read any. Copies share it.
  std::shared_ptr<std::uint64_t> samples_read;

  /// Returns each ps's commit with the samples, the rates, the pushes and their fault. Gradients
  /// over no samples are dropped first, since they have no weight and may be NaN. With
  /// `leaves_check_to_gpu` they have vetoes for a fault. Otherwise REQUIRES: `gpu_check.is_done()`.
  [[nodiscard]] std::vector<wire::Commit> announce(ClientState& state,
                                                   bool leaves_check_to_gpu = false);
  /// Why the step must be rejected, if it must. REQUIRES: `gpu_check.is_done()`.
  [[nodiscard]] std::string fault(const ClientState& state) const;
};

/// Commits a step: checks its values, announces it to every ps, and answers their fetches until all
/// have applied it.
class CommitOperation final : public Operation {
 public:
  explicit CommitOperation(PendingStep step)
      : Operation(Ordering::exclusive), step_(std::move(step)) {}

  [[nodiscard]] const StepResult& result() const { return result_; }

 private:
  bool advance(ClientState& state) override;
  void announce(ClientState& state);
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;
  void confirm(ClientState& state, wire::PsIndex ps, const wire::ConfirmedPreview& preview);

  PendingStep step_;
  bool is_announced_ = false;
  bool owes_check_ = false;  // Whether ps 0 waits for a `PushesChecked`.
  wire::PsIndex applied_ = 0;
  StepResult result_;
};

}  // namespace shardwell::client
