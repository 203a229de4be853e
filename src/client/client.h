#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "client/commit.h"
#include "client/coordination.h"
#include "client/declare.h"
#include "client/grouper.h"
#include "client/high_water_mark.h"
#include "client/link.h"
#include "client/operation.h"
#include "client/optimizer_state.h"
#include "client/pull_rows.h"

namespace shardwell::client {

/// The worker's side of the protocol: a state machine without threads, clocks or I/O.
///
/// Each API call validates its arguments and queues an `Operation`; a usage error changes nothing.
/// `advance` and `receive` run the queue through the port. An exception from them ends the job.
class Client {
 public:
  explicit Client(const wire::Context& context) : link_(context, variables_) {}

  /// Must be the first call in a job that may resume from a checkpoint.
  std::shared_ptr<JoinOperation> join(wire::Join how = {}) { return submit<JoinOperation>(how); }
  std::shared_ptr<DeclareOperation> declare(store::VariableSpec spec,
                                            std::span<const float> values);
  std::shared_ptr<Operation> pull(Variable& variable, Buffer<float> values, bool is_exact = false);
  /// Returns the shard's own memory if one mapped shard holds the whole tensor and cannot change
  /// before this worker's next commit. REQUIRES: the last commit is done.
  std::optional<std::span<const float>> values_in_place(const Variable& variable);
  /// Returns the tensor's replica on the GPU, and the pull to wait for first, if one is needed.
  /// REQUIRES: the last commit is done.
  std::pair<Buffer<const float>, std::shared_ptr<Operation>> cuda_view(Variable& variable,
                                                                       CudaStream stream);
  /// `as_new` says whether an id without a row reads as its initial values.
  std::shared_ptr<Operation> pull(const Variable& table, std::span<const std::uint64_t> ids,
                                  bool as_new, Buffer<float> rows);
  std::shared_ptr<ScanOperation> scan(const Variable& table, ScanOperation::Cursor cursor);

  /// Reads the optimizer's state or, given a replacement, writes it.
  std::shared_ptr<StateOperation> swap_state(const Variable& variable,
                                             const OptimizerState* replacement);

  // One step is open at a time, from `open_step` to `commit` or `drop_step`.
  void open_step(std::uint64_t samples);
  std::shared_ptr<Operation> push(Variable& variable, wire::PushKind kind, Elements values);
  std::shared_ptr<Operation> push(const Variable& table, wire::PushKind kind,
                                  std::span<const std::uint64_t> ids, Buffer<const float> rows);
  /// Lends a gradient buffer: in host memory, or on the GPU if a stream is given.
  Buffer<float> lend_gradient(Variable& variable, std::optional<CudaStream> stream);
  /// Sets the rate of one variable or, given null, of all that have an optimizer.
  void set_learning_rate(const Variable* variable, double lr);
  void clip_norm(double norm);
  void remember(std::span<const std::byte> bytes) { draft_->remembered = checked_copy(bytes); }
  void complete(wire::Completion completion) { draft_->completed.push_back(std::move(completion)); }
  std::shared_ptr<CommitOperation> commit();
  void drop_step();

  std::shared_ptr<Operation> collective(wire::Collective collective, std::span<std::byte> data);
  std::shared_ptr<GatherOperation> all_gather(std::span<const std::byte> data);
  std::shared_ptr<QueueOperation> call_queue(wire::QueueCall call);
  std::shared_ptr<WatchOperation> watch() { return submit<WatchOperation>(); }
  std::shared_ptr<CheckpointOperation> checkpoint(std::span<const std::byte> bytes, Saving saving);
  std::shared_ptr<CountOperation> count(std::string name, std::int64_t amount);
  std::shared_ptr<TakeOperation> take(wire::Take take);
  std::shared_ptr<ReportOperation> report(std::optional<wire::VariableId> only = {});
  std::shared_ptr<Operation> sit_out();
  std::shared_ptr<Operation> leave();

  /// Cancels a read that has not started. Returns false if it is too late.
  bool cancel(Operation& operation);

  /// Does a bounded amount of work. Returns false if there is none until the next event.
  bool advance();
  void receive(wire::Rank from, const wire::Reply& reply);
  void tick(wire::Duration elapsed);

  /// Null unless the worker has a GPU.
  [[nodiscard]] GpuLink* gpu_link() { return link_.gpu ? &*link_.gpu : nullptr; }
  /// Throws a usage error unless the address is in the memory of the worker's GPU.
  void check_reach(const void* data, std::size_t size) const;

  [[nodiscard]] bool should_stop() const { return link_.should_stop; }
  void ask_to_stop() { link_.should_stop = true; }
  [[nodiscard]] std::uint64_t last_step() const { return link_.last_step; }
  [[nodiscard]] bool is_idle() const { return queue_.empty(); }
  /// Whether a commit has been queued and not yet applied.
  [[nodiscard]] bool is_committing() const { return last_commit_ && !last_commit_->done(); }

 private:
  template <class T, class... Arguments>
  std::shared_ptr<T> submit(Arguments&&... arguments) {
    auto operation = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    operation->ticket_ = ++tickets_;
    queue_.emplace_hint(queue_.end(), tickets_, operation);
    return operation;
  }
  static std::shared_ptr<Operation> keeping(std::shared_ptr<Operation> operation,
                                            std::shared_ptr<const void> kept);
  std::shared_ptr<Staged> stage(Variable& variable, wire::PushKind kind);
  /// Finds or creates the variable's entry in one of the pending step's maps.
  template <class T, class Make>
  std::shared_ptr<T> stage(std::map<wire::VariableId, std::shared_ptr<T>>& pushes,
                           const Variable& variable, wire::PushKind kind, Make make) {
    auto staged = pushes.find(variable.id);
    check_kind(variable, kind, staged != pushes.end() ? staged->second->kind() : kind);
    if (staged == pushes.end()) staged = pushes.emplace(variable.id, make()).first;
    return staged->second;
  }
  void check_kind(const Variable& variable, wire::PushKind kind, wire::PushKind earlier) const;
  [[nodiscard]] std::string checked_copy(std::span<const std::byte> remembered) const;
  void check_not_pushed(const Variable& variable) const;
  void check_rows(const Variable& table, std::size_t ids, std::size_t size) const;
  [[nodiscard]] std::shared_ptr<const store::KeyGroups> group(const Variable& table,
                                                              std::span<const std::uint64_t> ids);
  void trim_row_buffers();
  void check_size(const Variable& variable, std::size_t size) const;
  [[noreturn]] void refuse(const std::string& what) const;

  // These are in client_gpu.cpp.
  [[nodiscard]] device::Stream stream_of(CudaStream stream) const;
  std::shared_ptr<Operation> await(device::Fence fence, std::shared_ptr<const void> kept);
  /// Starts a copy to `pinned`, and points `values` there. Later local operations wait for it.
  device::Memory download(Elements& values, device::Memory pinned);
  /// Queues the upload of what `pull` leaves in `pinned`.
  std::shared_ptr<Operation> upload(std::shared_ptr<Operation> pull, const device::Memory& pinned,
                                    Buffer<float> into);
  std::shared_ptr<Operation> pull_from_gpus(Variable& variable, Buffer<float> values);
  std::shared_ptr<Operation> push_to_gpus(Variable& variable, wire::PushKind kind,
                                          const Elements& values);
  GpuStaged& stage_on_gpu(Variable& variable, wire::PushKind kind);
  Buffer<float> lend(Variable& variable, std::optional<CudaStream> stream);
  void prepare_commit();
  void retire(Draft draft);

  Variables variables_;
  Link link_;
  std::shared_ptr<Operation> finished_ = std::make_shared<FinishedOperation>();
  std::set<std::string> declared_names_;  // Kept only in an unnamed job.
  Grouper grouper_;
  HighWaterMark row_buffers_;
  std::optional<Draft> draft_;
  std::map<wire::Ticket, std::shared_ptr<Operation>> queue_;
  std::shared_ptr<CommitOperation> last_commit_;
  wire::Ticket tickets_ = 0;
};

}  // namespace shardwell::client
