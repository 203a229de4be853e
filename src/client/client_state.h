#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/gpu/gpu_client_state.h"
#include "client/staging/region_pool.h"
#include "store/table/row_merger.h"
#include "wire/port.h"

namespace shardwell::client {

/// The row numbers that a pull returned. A push of the same ids sends them back, which saves the ps
/// a lookup.
struct RowNumberHints {
  std::shared_ptr<const store::UniqueKeys> groups;
  std::vector<std::uint32_t> numbers;  ///< One for each unique key.
};

/// The state that all operations of one worker share.
struct ClientState {
  ClientState(const wire::JobContext& job, DeclaredVariables& variables)
      : context(job),
        worker(job.roster.worker_at(job.self)),
        bytes_read(job.roster.ps().size()),
        keys_awaited(bytes_read.size()),
        regions(job.port) {
    if (job.gpu != nullptr) gpu.emplace(job, variables);
  }

  [[nodiscard]] wire::PsIndex ps_count() const {
    return static_cast<wire::PsIndex>(bytes_read.size());
  }

  /// The keys of the rows that a ps holds.
  [[nodiscard]] store::KeyRange keys_of(wire::PsIndex ps) const {
    return store::KeyRange{}.part(ps, ps_count());
  }

  /// Flow control for pulls. A request queues behind the bulk data that goes the other way, so it
  /// must leave well ahead of its answer.
  [[nodiscard]] bool may_ask() const { return bytes_awaited < std::uint64_t{8} << 20U; }

  /// How many keys a worker may have outstanding at one ps, within that ps's budget.
  [[nodiscard]] std::uint64_t most_keys_awaited() const {
    return std::max<std::uint64_t>(
        64, context.settings.row_budget() / sizeof(store::Key) / context.budget_shares());
  }

  /// Whether every ps can read this worker's memory at the address in place.
  [[nodiscard]] bool is_mapped_by_every_ps(wire::Address own) const {
    return std::ranges::all_of(context.roster.ps(),
                               [&](wire::Rank ps) { return context.port.is_mapped_by(ps, own); });
  }

  /// Whether table rows need messages to pass between this worker and some ps.
  [[nodiscard]] bool sends_rows_in_messages() {
    return !is_mapped_by_every_ps(regions.borrow(0)->address);
  }

  /// Whether the tensors are so large that copies should use non-temporal stores.
  [[nodiscard]] bool outgrows_cache() const { return tensor_floats > (std::uint64_t{4} << 20U); }

  void send(wire::PsIndex ps, wire::RequestId request_id, wire::Request::Body body,
            const wire::Loan& loan = {}) const {
    context.port.lend(context.roster.ps()[ps], wire::Request{request_id, std::move(body)}, loan);
  }

  /// Whether every step waits for this worker, so that no shard changes between its commits.
  [[nodiscard]] bool holds_steps() const {
    return context.settings.mode == Mode::sync && !sits_out;
  }

  /// Whether the tensor's copy on this worker's GPU is what a pull would give.
  [[nodiscard]] bool has_current_replica(const DeclaredVariable& variable) const {
    return context.settings.shards_on_gpu && (holds_steps() || gpu->is_alone()) &&
           gpu->is_current(variable);
  }

  void note_sitting_out() {
    sits_out = true;
    outdate_copies();
  }

  /// Call this when steps may be applied without this worker.
  void outdate_copies() {
    ++generation;
    if (gpu) gpu->outdate_replicas();
  }

  /// Counts, for the statistics, a read of a whole tensor that no ps saw.
  void count_read(const DeclaredVariable& variable) {
    for (const DeclaredVariable::Shard& shard : variable.shards) {
      bytes_read[shard.ps] += shard.layout.range().size() * sizeof(float);
    }
  }

  [[nodiscard]] std::string describe() const { return context.roster.describe_worker(worker); }

  wire::JobContext context;
  wire::WorkerIndex worker;
  bool sits_out = context.settings.is_elastic;
  bool should_stop = false;
  std::uint64_t last_step = 0;
  /// Rises whenever the weights may change, which outdates all previews.
  std::uint64_t generation = 1;
  wire::PushId last_push_id = 0;
  std::uint64_t tensor_floats = 0;  ///< Summed over the declared tensors.
  /// The tensors' gradients in the last commit, if it also had rows. Those come last and take time
  /// to stage, in which the link can carry the last bucket.
  std::uint64_t gradient_bytes_beside_rows = 0;
  std::uint64_t bytes_awaited = 0;  ///< Requested by pulls, and not yet received.
  /// By ps: bytes of one-sided reads that are not reported yet.
  std::vector<std::uint64_t> bytes_read;
  std::vector<std::uint64_t> keys_awaited;  ///< By ps.
  std::map<wire::VariableId, std::array<RowNumberHints, 2>>
      pulled;  ///< The last two, for a prefetch.
  RegionPool regions;
  wire::ChunkCompressor packer;
  wire::BagPacker bag_packer;
  std::optional<GpuClientState> gpu;
  store::RowMerger merger;  ///< Reused from step to step.
};

}  // namespace shardwell::client
