#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "device/launch.h"
#include "server/gpu_sweep.h"
#include "server/round_planner.h"
#include "wire/party.h"

namespace shardwell::server {

/// The ps's side of NCCL rounds: receives gradients into two alternating buffers, applies them to
/// the shards on its GPU, and sends the weights back.
class GpuSweeper final : public wire::Party {
 public:
  GpuSweeper(const wire::Context& context, Variables& variables);

  /// The stream for work on shards outside of rounds.
  [[nodiscard]] const device::Stream& stream() const { return stream_; }

  /// Queues the aggregation for the round that will name its step.
  void start(std::uint64_t step, GpuSweep sweep) { sweeps_.emplace(step, std::move(sweep)); }
  /// On ps 0.
  void receive(const wire::Round::Read& read) { planner_.value().add(read); }

  /// On ps 0: announces a round if work is waiting and no round is running. Work that arrives
  /// meanwhile is batched into the next, which keeps many workers' links busy at once.
  bool advance();

  [[nodiscard]] std::uint64_t bytes_in() const { return bytes_in_; }
  [[nodiscard]] std::uint64_t bytes_out() const { return bytes_out_; }

  [[nodiscard]] bool is_ready_for(const wire::Round& round) const override;
  void begin(const wire::Round& round, const device::Stream& stream) override;
  void list_reads(const wire::Round& round, wire::Transfers& transfers) override;
  void list_pushes(const wire::Round& round, std::size_t wave, wire::Transfers& transfers) override;
  void compute(const wire::Round& round, std::size_t wave, const device::Stream& stream) override;
  void list_returns(const wire::Round& round, std::size_t wave,
                    wire::Transfers& transfers) override;
  void end(const wire::Round& round) override;

 private:
  /// One step's work on one slice.
  struct Task {
    std::size_t pass = 0;
    const Input* input = nullptr;
    store::GpuShard* shard = nullptr;
    store::Range range;
    wire::BlockNorms* norms = nullptr;
    std::vector<device::Source> sources{};
    double* measured = nullptr;  // Where the GPU writes the norms of the range.
  };

  [[nodiscard]] std::vector<Task> tasks_of(const wire::Round& round, const wire::Round::Wave& wave);
  [[nodiscard]] bool is_own(const Part& part) const;
  [[nodiscard]] const Part& own_part(const Input& input) const;
  [[nodiscard]] std::uint64_t room_of(const Task& task) const;
  [[nodiscard]] static bool is_reduced(const Task& task);
  void list_reduction(Task& task, wire::Transfers& transfers) const;
  void hand_out(const store::GpuShard& shard, store::Range range, wire::WorkerIndex worker,
                wire::Address into, wire::Transfers& transfers) const;

  wire::Context context_;
  Variables& variables_;
  device::Stream stream_;
  std::optional<RoundPlanner> planner_;
  std::map<std::uint64_t, GpuSweep> sweeps_;  // By step.
  bool has_announced_ = false;

  std::vector<std::vector<Task>> tasks_;  // Of the round under way, by wave.
  std::array<device::Memory, 2> buffers_;
  std::uint64_t buffer_bytes_ = 0;
  std::vector<device::Memory> borrowed_;  // Until the round ends.
  std::optional<device::UpdateBatcher> updates_;
  std::uint64_t bytes_in_ = 0;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace shardwell::server
