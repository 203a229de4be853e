#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/coordinator/coordinator.h"
#include "server/nccl/nccl_aggregator.h"
#include "server/pull_handler.h"
#include "server/services/slice_exchange.h"
#include "server/update/shard_updater.h"
#include "server/variables.h"
#include "wire/port.h"
#include "wire/server_calls.h"

namespace shardwell::server {

/// The ps's side of the protocol: a state machine without threads, clocks or I/O. Messages come in
/// through `receive`, and go out through the port. An exception from any call ends the job.
class Server {
 public:
  /// `default_memory_limit` applies if the settings have none. `disk` is null unless they use one.
  Server(const wire::JobContext& context, std::uint64_t default_memory_limit,
         checkpoint::AsyncDisk* disk);

  void receive(wire::Rank from, wire::Request request);
  void receive(wire::Rank from, wire::ControlMessage control);

  /// Throws unless this is ps 0.
  [[nodiscard]] Coordinator& coordinator();

  // The next three are for elastic jobs, whose workers may die and are not trusted.
  /// Throws, and changes nothing, unless the request is valid and safe to pass to `receive`.
  void validate(wire::Rank from, const wire::Request& request);
  void lose(wire::WorkerIndex worker, const std::string& reason);
  [[nodiscard]] bool has_lost(wire::WorkerIndex worker) const { return lost_.contains(worker); }

  /// Returns this ps's bytes and rows of each variable. REQUIRES: the restore has finished.
  [[nodiscard]] std::vector<wire::VariableStatus> survey();

  /// Counts the time in which this rank ran.
  void tick(wire::Duration elapsed);

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool advance();

  /// This ps's side of NCCL rounds. Null unless the shards of tensors are on GPUs.
  [[nodiscard]] wire::NcclParticipant* participant() { return nccl_.get(); }

  /// Whether a step is queued on the GPU, behind some worker's backward pass.
  [[nodiscard]] bool awaits_verdict() const { return updater_.awaits_verdict(); }
  /// Describes what this ps is waiting for, if anything.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  void validate_chunk(wire::WorkerIndex worker, const wire::PushChunk& payload);
  /// The result is valid until the next call.
  [[nodiscard]] wire::PushChunk unpacked(const wire::CompressedPushChunk& payload);
  void forget(wire::WorkerIndex worker);
  void create(wire::CreateVariable create);
  void fill(const wire::CreateVariable& create);
  /// Runs something that changes shards: now, or once no save is reading them in place.
  void when_free(std::function<void()> change);
  void reconfigure(const wire::ReconfigureVariable& reconfigure);
  [[nodiscard]] ShardStats stats(std::optional<wire::VariableId> only);

  wire::JobContext context_;
  store::MemoryBudget budget_;
  std::optional<Coordinator> coordinator_;
  ServedVariables variables_;
  LostWorkers lost_;
  ChunkFetcher fetcher_;
  SparseAggregator sparse_;
  std::unique_ptr<NcclAggregator> nccl_;
  ShardCheckpointer checkpointer_;
  std::deque<std::function<void()>> deferred_;
  ShardUpdater updater_;
  PullHandler reader_;
  std::optional<SliceExchange> collective_;
  std::vector<float> unpacked_;
  std::uint64_t initial_bytes_ = 0;  // Of supplied initial values.
  std::uint64_t bytes_read_ = 0;     // By workers' one-sided reads.
};

}  // namespace shardwell::server
