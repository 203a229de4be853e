#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/coordinator.h"
#include "server/gpu_sweeper.h"
#include "server/reader.h"
#include "server/sweeper.h"
#include "server/updater.h"
#include "server/variables.h"
#include "wire/calls.h"
#include "wire/port.h"

namespace shardwell::server {

/// The ps's side of the protocol: a state machine without threads, clocks or I/O. Messages come in
/// through `receive`, and go out through the port. An exception from any call ends the job.
class Server {
 public:
  /// `default_memory_limit` applies if the settings have none. `disk` is null unless they use one.
  Server(const wire::Context& context, std::uint64_t default_memory_limit, checkpoint::Disk* disk);

  void receive(wire::Rank from, wire::Request request);
  void receive(wire::Rank from, wire::Directive directive);

  /// Throws unless this is ps 0.
  [[nodiscard]] Coordinator& coordinator();

  // The next three are for elastic jobs, whose workers may die and are not trusted.
  /// Throws, and changes nothing, unless the request is valid and safe to pass to `receive`.
  void vet(wire::Rank from, const wire::Request& request);
  void lose(wire::WorkerIndex worker, const std::string& reason);
  [[nodiscard]] bool has_lost(wire::WorkerIndex worker) const { return lost_.contains(worker); }

  /// Returns this ps's bytes and rows of each variable. REQUIRES: the restore has finished.
  [[nodiscard]] std::vector<wire::VariableStatus> survey();

  /// Counts the time in which this rank ran.
  void tick(wire::Duration elapsed);

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool advance();

  /// This ps's side of NCCL rounds. Null unless the shards of tensors are on GPUs.
  [[nodiscard]] wire::Party* party() { return gpu_sweeper_.get(); }

  /// Describes what this ps is waiting for, if anything.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  /// The result is valid until the next call.
  [[nodiscard]] wire::Chunk unpacked(const wire::PackedChunk& chunk);
  void forget(wire::WorkerIndex worker);
  void create(wire::Create create);
  void fill(const wire::Create& create);
  /// Runs something that changes shards: now, or once no save is reading them in place.
  void when_free(std::function<void()> change);
  void retune(const wire::Retune& retune);
  [[nodiscard]] ShardStats stats(std::optional<wire::VariableId> only);

  wire::Context context_;
  store::MemoryBudget budget_;
  std::optional<Coordinator> coordinator_;
  Variables variables_;
  Lost lost_;
  Sweeper sweeper_;
  RowSweeper row_sweeper_;
  std::unique_ptr<GpuSweeper> gpu_sweeper_;
  Keeper keeper_;
  std::deque<std::function<void()>> deferred_;
  Updater updater_;
  Reader reader_;
  std::vector<float> unpacked_;
  std::uint64_t bytes_read_ = 0;  // By workers' one-sided reads.
};

}  // namespace shardwell::server
