#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "device/launch.h"
#include "server/nccl/round_planner.h"
#include "wire/nccl_participant.h"

namespace shardwell::server {

/// The ps's side of NCCL rounds: receives gradients into two alternating buffers, applies them to
/// the shards on its GPU, and sends the weights back.
class NcclAggregator final : public wire::NcclParticipant {
 public:
  NcclAggregator(const wire::JobContext& context, ServedVariables& variables);

  /// The stream for work on shards outside of rounds.
  [[nodiscard]] const device::Stream& stream() const { return stream_; }

  /// Queues the aggregation for the round that will name its attempt.
  void start(wire::AttemptId attempt, NcclAggregation aggregation) {
    aggregations_.emplace(attempt, std::move(aggregation));
  }
  /// On ps 0.
  void receive(const wire::NcclRound::Read& read) { planner_.value().add(read); }

  void receive(wire::WorkerIndex worker, const wire::Offer& offer) {
    planner_.value().receive(worker, offer);
  }
  void forget_offers_of(wire::WorkerIndex worker) {
    if (planner_) planner_->forget_offers_of(worker);
  }

  /// On ps 0: announces a round if work is waiting and no round is running. Work that arrives
  /// meanwhile is batched into the next, which keeps many workers' links busy at once.
  bool advance();

  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }
  [[nodiscard]] std::uint64_t bytes_out() const { return bytes_out_; }

  [[nodiscard]] bool is_ready_for(const wire::NcclRound& round) const override;
  void begin(const wire::NcclRound& round, const device::Stream& stream) override;
  void list_reads(const wire::NcclRound& round, wire::NcclTransfers& transfers) override;
  void list_pushes(const wire::NcclRound& round, std::size_t wave,
                   wire::NcclTransfers& transfers) override;
  void compute(const wire::NcclRound& round, std::size_t wave,
               const device::Stream& stream) override;
  void list_returns(const wire::NcclRound& round, std::size_t wave,
                    wire::NcclTransfers& transfers) override;
  void end(const wire::NcclRound& round) override;

 private:
  /// One step's work on one slice.
  struct Task {
    std::size_t pass = 0;
    const DenseInput* input = nullptr;
    store::GpuShard* shard = nullptr;
    store::ElementRange range;
    wire::BlockNorms* norms = nullptr;
    bool was_summed_early = false;
    std::vector<device::Source> sources{};
    double* measured = nullptr;  // Where the GPU writes the norms of the range.
  };

  [[nodiscard]] std::vector<Task> tasks_of(const wire::NcclRound& round,
                                           const wire::NcclRound::Wave& wave);
  [[nodiscard]] bool is_own(const DensePush& part) const;
  [[nodiscard]] const DensePush& own_part(const DenseInput& input) const;
  [[nodiscard]] std::uint64_t room_of(const Task& task) const;
  [[nodiscard]] static bool is_reduced(const Task& task);
  void list_vetoes(const NcclAggregation& aggregation, wire::NcclTransfers& transfers);
  void list_reduction(Task& task, wire::NcclTransfers& transfers) const;
  void hand_out(const store::GpuShard& shard, store::ElementRange range, wire::WorkerIndex worker,
                wire::Address into, wire::NcclTransfers& transfers) const;

  wire::JobContext context_;
  ServedVariables& variables_;
  device::Stream stream_;
  std::optional<NcclRoundPlanner> planner_;
  std::map<std::uint64_t, NcclAggregation> aggregations_;  // By attempt.
  bool has_announced_ = false;

  std::vector<std::vector<Task>> tasks_;  // Of the round under way, by wave.
  const float* veto_ = nullptr;           // For its updates.
  device::Memory veto_buffer_;            // A 0 for each rank, and then the sum of all vetoes.
  std::array<device::Memory, 2> buffers_;
  std::uint64_t buffer_bytes_ = 0;
  std::vector<device::Memory> borrowed_;  // Until the round ends.
  std::optional<device::UpdateBatcher> updates_;
  std::uint64_t bytes_in_ = 0;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace shardwell::server
