#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "client/gpu/staged_gpu_tensor.h"
#include "client/variable.h"
#include "wire/nccl_participant.h"

namespace shardwell::client {

/// The GPU state that a worker's operations share, and the worker's side of NCCL rounds.
///
/// In sync mode a step sends the new weights back to the worker's replica of each pushed tensor, so
/// the next pull needs no communication.
class GpuClientState final : public wire::NcclParticipant {
 public:
  GpuClientState(const wire::JobContext& context, DeclaredVariables& variables);

  /// Runs uploads, copies within the GPU, and the check for NaN.
  [[nodiscard]] const device::Stream& stream() const { return stream_; }
  /// Runs copies of pushes to the host.
  [[nodiscard]] const device::Stream& download_stream() const { return download_stream_; }

  /// Notes that work on this stream may read a replica, until `end_views`. That work waits for the
  /// step under way, if there is one.
  void lend_view(CudaStream reader);
  /// Notes that work on this stream may read a replica at any time.
  void lend_for_good(CudaStream reader) { owners_.insert(reader); }
  /// These make `stream()` wait for the work so far that may read views, or bound memory. Both must
  /// come before replicas are written.
  void await_views() const { await(viewers_); }
  void await_bound_memory() const { await(owners_); }
  /// Awaits the views, and forgets their streams.
  void end_views();

  /// Returns the replica, and allocates it if need be. A single process uses the shard itself.
  [[nodiscard]] float* replica_of(DeclaredVariable& variable) const;
  /// Whether the replica is up to date. REQUIRES: steps wait for this worker.
  [[nodiscard]] bool is_current(const DeclaredVariable& variable) const {
    return is_alone() || variable.replica_era == era_;
  }
  void mark_current(DeclaredVariable& variable) const { variable.replica_era = era_; }
  /// Call this when steps may be applied without this worker.
  void outdate_replicas() { ++era_; }
  [[nodiscard]] bool is_alone() const { return context_.roster.size() == 1; }

  /// Keeps a gradient for the early round that its offer may lead to.
  void offer(std::shared_ptr<StagedGpuTensor> staged);
  /// Sets the pushes that this worker sends in rounds. They must live until the next call, or
  /// `end_commit`. The rounds wait for the fence.
  void send_in_rounds(const GpuPushes* pushes, device::Fence ready = {}) {
    pushes_ = pushes;
    ready_ = std::move(ready);
  }
  /// Whether the GPU has all the work of the commit under way, so that views may be lent again.
  [[nodiscard]] bool has_queued_commit() const { return returned_.has_value(); }
  /// REQUIRES: every ps has applied the step, and `!has_passes()`.
  void end_commit();
  /// Call this as soon as a round's message arrives.
  void expect(const wire::NcclRound& round);
  /// Whether an announced round still uses the pushes or the replicas.
  [[nodiscard]] bool has_passes() const { return passes_ > 0; }

  /// Returns true once, when the read with this id has arrived.
  [[nodiscard]] bool take_arrival(wire::RequestId request_id) {
    return arrived_.erase(request_id) > 0;
  }

  void begin(const wire::NcclRound& round, const device::Stream& stream) override;
  void list_early_sums(const wire::NcclRound& round, wire::NcclTransfers& transfers) override;
  void list_reads(const wire::NcclRound& round, wire::NcclTransfers& transfers) override;
  void list_pushes(const wire::NcclRound& round, std::size_t wave,
                   wire::NcclTransfers& transfers) override;
  void list_returns(const wire::NcclRound& round, std::size_t wave,
                    wire::NcclTransfers& transfers) override;
  void note_queued(const wire::NcclRound& round, const device::Fence& end) override;
  void end(const wire::NcclRound& round) override;

 private:
  void await(const std::set<CudaStream>& readers) const;
  [[nodiscard]] const wire::NcclRound::StepPushes* own_pass(const wire::NcclRound& round) const;
  [[nodiscard]] std::uint64_t share_bytes(const DeclaredVariable& variable) const {
    return variable.room / context_.roster.size() * sizeof(float);
  }
  /// Calls `visit(rank, range)` for the elements that other ranks hold.
  template <class Visit>
  void for_each_remote(const DeclaredVariable& variable, const wire::NcclRound::Slice& slice,
                       Visit visit) const;
  /// Calls `visit(push, rank, range)` for what this worker sends in a wave.
  template <class Visit>
  void for_each_sent(const wire::NcclRound::Wave& wave, Visit visit) const;

  wire::JobContext context_;
  wire::WorkerIndex worker_;
  DeclaredVariables& variables_;
  device::Stream stream_;
  device::Stream download_stream_;
  std::set<CudaStream> viewers_;
  std::set<CudaStream> owners_;
  std::uint64_t era_ = 1;
  const GpuPushes* pushes_ = nullptr;
  device::Fence ready_;
  std::optional<device::Fence> returned_;  // When the replicas have that commit's weights.
  GpuPushes offered_;
  std::deque<std::vector<std::shared_ptr<StagedGpuTensor>>> being_summed_;  // By round.
  std::size_t passes_ = 0;
  std::set<wire::RequestId> arrived_;
};

}  // namespace shardwell::client
