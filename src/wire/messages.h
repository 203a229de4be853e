#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "kernels/format.h"
#include "shardwell/error.h"
#include "shardwell/worker.h"
#include "store/spec.h"
#include "store/table/row_merger.h"
#include "store/tensor/blocks.h"
#include "wire/bags.h"
#include "wire/collective_messages.h"
#include "wire/compression.h"
#include "wire/queue_messages.h"
#include "wire/roster.h"

// All messages between ranks; docs/architecture.md says when each is sent. `fields` lists a
// message's fields in wire order. A span points into the sender's memory while the message is sent,
// and into the frame while it is received.

namespace shardwell::wire {

/// Ranks refuse each other unless this matches. Raise it with every change to this file.
inline constexpr std::uint32_t kProtocolVersion = 13;

using VariableId = std::uint32_t;
/// Names the values that one worker has staged for a tensor. If they change, they get a new id.
using PushId = std::uint64_t;
/// Names an attempt at a step. The step gets its number only when it is certain to be applied.
using AttemptId = std::uint64_t;
/// Names the ranks that share memory, by the lowest of them.
using HostId = Rank;
/// Where bytes lie in their owner's memory, in terms that only a `Port` understands. Without an
/// address they travel in messages.
using Address = std::optional<std::uint64_t>;

// ---- From a worker to a ps ----

/// A worker's first request, in a job that may start from a checkpoint.
struct GetResumePoint {
  bool is_recall = false;  ///< Ask for the current step, not for the resumed one.
  static auto fields(auto& m) { return std::tie(m.is_recall); }
};

struct DeclareVariable {
  store::VariableSpec spec;
  /// If set, other optimizer options than in the variable's first declaration mean another run.
  bool identifies_run = false;
  std::uint64_t initial_rows = 0;  ///< Of a table, if this creates it.
  static auto fields(auto& m) { return std::tie(m.spec, m.identifies_run, m.initial_rows); }
};

/// Asks ps 0 for a variable without declaring it.
struct FindVariable {
  std::string name;
  static auto fields(auto& m) { return std::tie(m.name); }
};

/// Only rows can be erased. They are pushed with values that mean nothing.
enum class PushKind : std::uint8_t { gradient, add, assign, erase };

/// Announces the values for a whole tensor. The worker keeps them until the step is applied.
struct Push {
  VariableId variable = 0;
  PushKind kind = PushKind::gradient;
  Address address;
  /// 16-bit formats are used only between GPUs.
  kernels::Format format = kernels::Format::float32;
  /// Where the worker keeps the new weights, if it wants them without asking.
  Address replica{};
  PushId id = 0;
  /// Workers that name the same host map each other's `address` and `replica`.
  std::optional<HostId> host{};
  /// Between GPUs: where the worker keeps its rank's share of an early reduce-scatter.
  Address early_sum{};
  static auto fields(auto& m) {
    return std::tie(m.variable, m.kind, m.address, m.format, m.replica, m.id, m.host, m.early_sum);
  }
};

/// Announces rows for a table, which lie at the address as a `RowLayout` says. Bags have no
/// address.
struct RowPush {
  VariableId variable = 0;
  PushKind kind = PushKind::gradient;
  Address address;
  std::uint64_t rows = 0;
  std::uint64_t share = 0;          ///< How many of them are for this ps. It may be none.
  store::KeyRange keys;             ///< The smallest and largest key of this ps's rows.
  std::vector<store::Key> marks{};  ///< Every `rows_per_mark`-th of those keys, if any.
  static auto fields(auto& m) {
    return std::tie(m.variable, m.kind, m.address, m.rows, m.share, m.keys, m.marks);
  }
};

struct RateChange {
  VariableId variable = 0;
  double lr = 0;
  static auto fields(auto& m) { return std::tie(m.variable, m.lr); }
};

/// Gradients of a step that is still open, which the ps may fetch and sum already. Only a commit
/// with the same push ids makes them count.
struct Offer {
  std::uint64_t samples = 0;
  std::vector<Push> pushes{};
  std::vector<RateChange> rates{};  ///< What the step has set so far for those variables.
  static auto fields(auto& m) { return std::tie(m.samples, m.pushes, m.rates); }
};

/// The step of the worker's offers has been dropped.
struct WithdrawOffers {};

struct CompletedWork {
  std::string queue;
  Work work;
  static auto fields(auto& m) { return std::tie(m.queue, m.work.begin, m.work.end); }
};

/// Ends a worker's step. Each ps gets one, with the pushes to its shards.
struct Commit {
  std::uint64_t samples = 0;
  std::string fault{};  ///< Why the step must be rejected, if it must.
  std::vector<Push> pushes{};
  std::vector<RateChange> rates{};
  std::uint64_t bytes_read = 0;  ///< One-sided reads, which the ps cannot count itself.
  std::vector<RowPush> row_pushes{};
  std::optional<std::string> remembered{};  ///< These four are only for ps 0.
  std::vector<CompletedWork> completed{};
  std::optional<double> clip_norm{};
  bool needs_prepare = false;  ///< Whether any ps would be unable to apply it if the worker died.
  /// If set, the step stays open, and the worker only wants the mean gradients of these tensors.
  std::optional<std::vector<VariableId>> reads{};
  bool reads_norms = false;  ///< With `reads`: it also wants the norm of each variable's mean.
  float scale = 1;           ///< Multiplies all its gradients.
  /// Set if a GPU has yet to check the pushes, so that a `PushesChecked` follows with the fault.
  /// The GPU leaves a float for each rank here, which is 0 unless the step must be rejected.
  Address vetoes{};
  static auto fields(auto& m) {
    return std::tie(m.samples, m.fault, m.pushes, m.rates, m.bytes_read, m.row_pushes, m.remembered,
                    m.completed, m.clip_norm, m.needs_prepare, m.reads, m.reads_norms, m.scale,
                    m.vetoes);
  }
};

/// Completes a `Commit` with `vetoes`, for ps 0.
struct PushesChecked {
  std::string fault;
  static auto fields(auto& m) { return std::tie(m.fault); }
};

/// Answers a `FetchChunk`. It has no values if the push was offered, and has changed since.
struct PushChunk {
  std::uint32_t buffer = 0;
  std::span<const float> values;
  static auto fields(auto& m) { return std::tie(m.buffer, m.values); }
};

/// The same under compression.
struct CompressedPushChunk {
  std::uint32_t buffer = 0;
  CompressedChunk packed;
  static auto fields(auto& m) { return std::tie(m.buffer, m.packed); }
};

/// Answers a `ReceiptRequest`, and so says that the previews before it have been stored.
struct Receipt {
  AttemptId attempt = 0;
  static auto fields(auto& m) { return std::tie(m.attempt); }
};

/// Asks for a copy of one chunk of a shard.
struct ReadChunk {
  VariableId variable = 0;
  std::uint64_t chunk = 0;
  kernels::Format format = kernels::Format::float32;
  bool holds_steps = false;  ///< If so, the shard cannot change before the answer has arrived.
  /// The revision of the worker's own copy. If the shard is still at it, no values are sent.
  std::optional<std::uint64_t> unless_at{};
  static auto fields(auto& m) {
    return std::tie(m.variable, m.chunk, m.format, m.holds_steps, m.unless_at);
  }
};

/// Asks ps 0 for a round that copies a whole tensor from the ps ranks' GPUs to the worker's.
struct ReadOnGpu {
  VariableId variable = 0;
  Address into;
  static auto fields(auto& m) { return std::tie(m.variable, m.into); }
};

/// Has the ps of a lone process keep a tensor's weights in the program's GPU memory from now on.
struct BindShard {
  VariableId variable = 0;
  Address weights;
  bool is_rounded = false;  ///< If so, that memory only gets a copy of them, in bfloat16.
  static auto fields(auto& m) { return std::tie(m.variable, m.weights, m.is_rounded); }
};

/// Answers a `FetchRows`.
struct PushedRows {
  std::uint64_t slice = 0;
  std::uint32_t part = 0;
  std::span<const store::Key> keys;
  std::span<const store::RowMetadata> notes;
  std::span<const float> values;
  static auto fields(auto& m) { return std::tie(m.slice, m.part, m.keys, m.notes, m.values); }
};

/// Answers a `FetchRows` with a gradient for each bag, from which the ps works out the rows'.
struct PushedBags {
  std::uint64_t slice = 0;
  std::uint32_t part = 0;
  PackedBags bags;
  std::span<const float> gradients;
  static auto fields(auto& m) { return std::tie(m.slice, m.part, m.bags, m.gradients); }
};

/// Asks for the sum of each bag's rows.
struct ReadBags {
  VariableId variable = 0;
  std::uint64_t first = 0;  ///< Identifies the bags in the reply.
  PackedBags bags;
  static auto fields(auto& m) { return std::tie(m.variable, m.first, m.bags); }
};

/// Asks for the rows of ascending keys.
struct ReadRows {
  VariableId variable = 0;
  std::uint64_t first = 0;  ///< Identifies the chunk in the reply.
  bool as_new = false;      ///< Whether a key without a row reads as its initial values.
  Address into;             ///< Where the ps writes the rows, if it can map that.
  std::span<const store::Key> keys;
  static auto fields(auto& m) { return std::tie(m.variable, m.first, m.as_new, m.into, m.keys); }
};

/// Asks for some rows in key order.
struct ScanRows {
  VariableId variable = 0;
  store::Key from = 0;
  static auto fields(auto& m) { return std::tie(m.variable, m.from); }
};

struct AddToCounter {
  std::string name;
  std::int64_t amount = 0;
  static auto fields(auto& m) { return std::tie(m.name, m.amount); }
};

struct TakeWork {
  std::string queue;
  std::uint64_t end = 0;
  std::uint64_t most = 0;
  static auto fields(auto& m) { return std::tie(m.queue, m.end, m.most); }
};

struct GetShardStats {
  std::uint64_t bytes_read = 0;
  std::optional<VariableId> variable;  ///< Whose bytes and rows to count; else those of all.
  static auto fields(auto& m) { return std::tie(m.bytes_read, m.variable); }
};

struct CheckpointRequest {
  std::string remembered;
  Saving saving = Saving::in_background;
  static auto fields(auto& m) { return std::tie(m.remembered, m.saving); }
};

/// The optimizer's state for one chunk of a shard.
struct OptimizerStateChunk {
  std::uint64_t updates = 0;
  std::vector<std::vector<float>> slots{};
  static auto fields(auto& m) { return std::tie(m.updates, m.slots); }
};

/// Asks for a `OptimizerStateChunk`, or replaces it.
struct AccessOptimizerState {
  VariableId variable = 0;
  std::uint64_t chunk = 0;
  std::optional<OptimizerStateChunk> replacement{};
  static auto fields(auto& m) { return std::tie(m.variable, m.chunk, m.replacement); }
};

/// An evaluator asks standing servers where the checkpoints are, and whether the job is over.
struct WatchCheckpoints {};

struct SitOut {};
struct Leave {};

struct Request {
  using Body =
      std::variant<DeclareVariable, Commit, PushChunk, ReadChunk, CollectiveInput, AddToCounter,
                   GetShardStats, SitOut, Leave, PushedRows, ReadRows, ScanRows, ReadOnGpu,
                   GetResumePoint, CheckpointRequest, TakeWork, CompressedPushChunk, QueueCall,
                   AccessOptimizerState, WatchCheckpoints, Offer, WithdrawOffers, Receipt,
                   CollectiveSlice, FindVariable, PushedBags, ReadBags, BindShard, PushesChecked>;
  RequestId request_id = 0;
  Body body;
  static auto fields(auto& m) { return std::tie(m.request_id, m.body); }
};

// ---- From a ps to a worker ----

struct ResumePoint {
  std::uint64_t step = 0;
  std::string remembered;
  bool is_inherited = false;
  static auto fields(auto& m) { return std::tie(m.step, m.remembered, m.is_inherited); }

  [[nodiscard]] Resumed resumed() const {
    const auto bytes = std::as_bytes(std::span(remembered));
    return {step, {bytes.begin(), bytes.end()}, is_inherited};
  }
};

struct CheckpointReply {
  std::string fault{};            ///< The error of a save that failed on standing servers.
  bool has_missed_steps = false;  ///< Whether others have committed while this worker waited.
  static auto fields(auto& m) { return std::tie(m.fault, m.has_missed_steps); }
};

struct VariableDeclared {
  VariableId variable = 0;
  store::Placement placement;
  std::vector<Address> addresses;  ///< Of each ps's shard.
  static auto fields(auto& m) { return std::tie(m.variable, m.placement.bounds, m.addresses); }
};

struct VariableFound {
  std::optional<store::VariableSpec> spec{};  ///< Unset if there is no variable of that name.
  VariableDeclared declared{};
  static auto fields(auto& m) { return std::tie(m.spec, m.declared); }
};

/// The request was wrong, and the job goes on.
struct Refused {
  std::string reason;
  static auto fields(auto& m) { return std::tie(m.reason); }
};

/// One worker's push, as a term of a sum.
struct Addend {
  WorkerIndex worker = 0;
  Address address;
  float weight = 1;
  static auto fields(auto& m) { return std::tie(m.worker, m.address, m.weight); }
};

/// Asks a worker for a range of a push, or of a declaration's values, for one of the ps's buffers.
struct FetchChunk {
  std::uint32_t buffer = 0;
  VariableId variable = 0;
  store::ElementRange range;
  PushId push = 0;  ///< 0 for a declaration's values.
  /// If there are any, the worker sends their weighted sum. They are pushes on its own host.
  std::vector<Addend> addends{};
  static auto fields(auto& m) {
    return std::tie(m.buffer, m.variable, m.range.begin, m.range.end, m.push, m.addends);
  }
};

/// Goes to a worker whose previews the others of its host will read.
struct ReceiptRequest {
  AttemptId attempt = 0;
  static auto fields(auto& m) { return std::tie(m.attempt); }
};

/// Says that the preview of a shard was right, and which worker of the host holds it.
struct ConfirmedPreview {
  VariableId variable = 0;
  WorkerIndex holder = 0;
  Address address;
  std::uint64_t revision = 0;  ///< Of the shard, which has another once it changes again.
  static auto fields(auto& m) { return std::tie(m.variable, m.holder, m.address, m.revision); }
};

struct VariableNorm {
  VariableId variable = 0;
  double norm = 0;
  static auto fields(auto& m) { return std::tie(m.variable, m.norm); }
};

/// Ends the `PullChunk`s with which a ps has answered a commit that only reads.
struct MeansSent {
  bool is_rejected = false;   ///< Whether some worker has pushed a value that is not finite.
  std::uint64_t samples = 0;  ///< Of the workers that the means are over.
  std::vector<VariableNorm> norms{};  ///< From ps 0, if the commit reads them.
  static auto fields(auto& m) { return std::tie(m.is_rejected, m.samples, m.norms); }
};

/// Asks for the rows of a push that have these keys.
struct FetchRows {
  std::uint64_t slice = 0;
  std::uint32_t part = 0;
  VariableId variable = 0;
  store::KeyRange keys;
  static auto fields(auto& m) { return std::tie(m.slice, m.part, m.variable, m.keys); }
};

/// This ps has applied the step, and no longer reads the worker's buffers.
struct StepApplied {
  StepResult result;
  std::vector<ConfirmedPreview> confirmed{};
  static auto fields(auto& m) {
    auto& r = m.result;
    return std::tie(r.number, r.accepted, r.reason, r.samples, r.gradient_norm, r.wants_checkpoint,
                    r.should_stop, r.workers, m.confirmed);
  }
};

/// The ps no longer reads what the worker has offered, and sends no more previews for it.
struct OffersWithdrawn {};

struct ShardBound {};

/// Weights, in float32 or compressed. They answer a `ReadChunk` or, without a request, are a
/// preview: what the weights will be if the open step is applied as the ps expects.
struct PullChunk {
  VariableId variable = 0;
  std::uint64_t begin = 0;
  std::variant<std::span<const float>, CompressedChunk> values;
  static auto fields(auto& m) { return std::tie(m.variable, m.begin, m.values); }

  [[nodiscard]] std::uint64_t size() const {
    const auto* const compressed = std::get_if<CompressedChunk>(&values);
    return compressed != nullptr ? compressed->size : std::get<0>(values).size();
  }
};

/// Answers a `ReadChunk` of a worker whose own copy is current.
struct ChunkUnchanged {
  std::uint64_t chunk = 0;
  static auto fields(auto& m) { return std::tie(m.chunk); }
};

/// Answers a `ReadRows`, or a `ReadBags` with its sums and no numbers.
struct PulledRows {
  std::uint64_t first = 0;
  std::span<const float> values;           ///< Empty if they were written in place.
  std::span<const std::uint32_t> numbers;  ///< Row numbers, for the metadata of a later push.
  static auto fields(auto& m) { return std::tie(m.first, m.values, m.numbers); }
};

struct ScannedRows {
  std::span<const store::Key> keys;
  std::span<const float> values;
  std::optional<store::Key> next;  ///< Unset if this ps has no more.
  static auto fields(auto& m) { return std::tie(m.keys, m.values, m.next); }
};

struct CounterValue {
  std::int64_t before = 0;
  static auto fields(auto& m) { return std::tie(m.before); }
};

struct WorkTaken {
  Work work;  ///< Empty if there is none.
  bool has_waited = false;
  static auto fields(auto& m) { return std::tie(m.work.begin, m.work.end, m.has_waited); }
};

struct CheckpointStatus {
  std::string folder;    ///< Of the checkpoints, as ps 0 reaches it. Empty if there are none.
  bool is_over = false;  ///< Whether the workers have left, and the last checkpoint is stored.
  static auto fields(auto& m) { return std::tie(m.folder, m.is_over); }
};

struct ShardStatsReply {
  ShardStats stats;
  static auto fields(auto& m) {
    return std::tie(m.stats.bytes, m.stats.rows, m.stats.bytes_in, m.stats.bytes_out);
  }
};

struct Reply {
  using Body =
      std::variant<VariableDeclared, Refused, FetchChunk, StepApplied, PullChunk, CollectiveResult,
                   CounterValue, ShardStatsReply, FetchRows, PulledRows, ScannedRows, ResumePoint,
                   CheckpointReply, WorkTaken, OffersWithdrawn, QueueAnswer, OptimizerStateChunk,
                   CheckpointStatus, ReceiptRequest, MeansSent, FetchSlice, SliceResult, SlicesSent,
                   VariableFound, ShardBound, ChunkUnchanged>;
  RequestId request_id = 0;
  Body body;
  static auto fields(auto& m) { return std::tie(m.request_id, m.body); }
};

// ---- Between ps 0 and each ps, itself included ----

/// A variable's update count and current learning rate.
struct VariableProgress {
  std::uint64_t updates = 0;
  double lr = 0;
  static auto fields(auto& m) { return std::tie(m.updates, m.lr); }
};

struct CreateVariable {
  VariableId variable = 0;
  store::VariableSpec spec;
  store::Placement placement;
  WorkerIndex creator = 0;  ///< Holds the first values, if they are supplied.
  RequestId request_id = 0;
  std::optional<VariableProgress> restored{};  ///< If its values will come from a checkpoint.
  std::uint64_t initial_rows = 0;
  static auto fields(auto& m) {
    return std::tie(m.variable, m.spec, m.placement.bounds, m.creator, m.request_id, m.restored,
                    m.initial_rows);
  }
};

/// Answers a `CreateVariable` or a `ReconfigureVariable`.
struct VariableCreated {
  VariableId variable = 0;
  Address address;
  static auto fields(auto& m) { return std::tie(m.variable, m.address); }
};

struct ReconfigureVariable {
  VariableId variable = 0;
  store::OptimizerConfig config;
  static auto fields(auto& m) { return std::tie(m.variable, m.config); }
};

/// The first phase of a step: tells every ps to fetch what it needs of these workers' commits, and
/// to change nothing yet.
struct PrepareStep {
  AttemptId attempt = 0;
  std::vector<WorkerIndex> workers;  ///< Ascending.
  bool is_rejected = false;
  bool measures_norm = false;
  bool only_reads = false;  ///< As in its `StepOrder`.
  static auto fields(auto& m) {
    return std::tie(m.attempt, m.workers, m.is_rejected, m.measures_norm, m.only_reads);
  }
};

/// One of the attempt's workers is lost, so it will never be ordered.
struct DiscardStep {
  AttemptId attempt = 0;
  static auto fields(auto& m) { return std::tie(m.attempt); }
};

/// Tells every ps to apply these workers' commits as one step. It cannot be taken back.
struct StepOrder {
  std::uint64_t step = 0;
  std::vector<WorkerIndex> workers;  ///< Ascending.
  std::string fault;                 ///< Why the step is rejected, if it is.
  bool wants_checkpoint = false;     ///< These two are for the step's result.
  bool should_stop = false;
  double clip_norm = 0;
  double gradient_norm = 0;  ///< If the step clips.
  AttemptId attempt = 0;
  /// If set, nothing is applied: the commits that only read are answered, and the others wait on.
  bool only_reads = false;
  std::vector<VariableNorm> norms{};  ///< If one of them reads these.
  /// If set, some pushes are still being checked. The GPUs skip the update if one has a fault, and
  /// a `StepVerdict` follows.
  bool awaits_verdict = false;
  static auto fields(auto& m) {
    return std::tie(m.step, m.workers, m.fault, m.wants_checkpoint, m.should_stop, m.clip_norm,
                    m.gradient_norm, m.attempt, m.only_reads, m.norms, m.awaits_verdict);
  }
};

/// Completes a `StepOrder` that awaits it.
struct StepVerdict {
  AttemptId attempt = 0;
  std::string fault;
  static auto fields(auto& m) { return std::tie(m.attempt, m.fault); }
};

/// The squared norm of the gradient in each of one shard's blocks or, for a table, bins.
struct BlockNorms {
  VariableId variable = 0;
  std::vector<double> squares;
  static auto fields(auto& m) { return std::tie(m.variable, m.squares); }
};

/// Answers a `PrepareStep`: this ps could now apply the step without its workers.
struct StepPrepared {
  AttemptId attempt = 0;
  std::vector<BlockNorms> norms{};
  static auto fields(auto& m) { return std::tie(m.attempt, m.norms); }
};

/// Has a ps write its part of a checkpoint, between the steps that are ordered before and after.
struct SaveShards {
  std::string draft;
  std::vector<VariableId> variables;
  bool is_awaited = false;  ///< No step comes before it ends, so no snapshot is needed.
  static auto fields(auto& m) { return std::tie(m.draft, m.variables, m.is_awaited); }
};

/// The size and checksum by which a part of a checkpoint is verified.
struct PartChecksum {
  std::uint64_t bytes = 0;
  std::uint64_t index_offset = 0;
  std::uint64_t index_checksum = 0;
  static auto fields(auto& m) { return std::tie(m.bytes, m.index_offset, m.index_checksum); }
};

/// What a layer holds of one table.
struct LayerTable {
  std::string name;
  bool is_complete = false;  ///< Or else it has the changes since the layer before.
  std::uint32_t clock = 0;   ///< The step that ages count from, modulo 2^32; 0 without eviction.
  std::uint32_t evict_after = 0;
  static auto fields(auto& m) { return std::tie(m.name, m.is_complete, m.clock, m.evict_after); }
};

/// A file of a checkpoint with rows of one ps's tables.
struct LayerInfo {
  std::string file;
  PartChecksum seal{};
  std::vector<LayerTable> tables{};
  static auto fields(auto& m) { return std::tie(m.file, m.seal, m.tables); }
};

struct ShardsSaved {
  std::string draft;
  PartChecksum seal{};
  std::vector<VariableProgress> progress{};  ///< Of the saved variables.
  std::string fault{};
  std::vector<LayerInfo> layers{};  ///< Oldest first.
  static auto fields(auto& m) { return std::tie(m.draft, m.seal, m.progress, m.fault, m.layers); }
};

/// Has a ps read its share of a checkpoint's parts. The path is from the job's folder of them.
struct VerifyCheckpoint {
  std::string checkpoint;
  static auto fields(auto& m) { return std::tie(m.checkpoint); }
};

struct CheckpointVerified {
  std::string damage;  ///< Empty if there is none.
  static auto fields(auto& m) { return std::tie(m.damage); }
};

struct LoadCheckpoint {
  std::string checkpoint;
  static auto fields(auto& m) { return std::tie(m.checkpoint); }
};

struct CheckpointLoaded {};

/// Sent to ps 0: a ps has lost a worker of an elastic job. Sent by ps 0: stop waiting for that
/// worker.
struct WorkerDeparture {
  WorkerIndex worker = 0;
  std::string reason;  ///< Empty if it has left normally.
  static auto fields(auto& m) { return std::tie(m.worker, m.reason); }
};

using ControlMessage =
    std::variant<CreateVariable, VariableCreated, ReconfigureVariable, StepOrder, PrepareStep,
                 StepPrepared, DiscardStep, SaveShards, ShardsSaved, VerifyCheckpoint,
                 CheckpointVerified, LoadCheckpoint, CheckpointLoaded, WorkerDeparture,
                 SpreadCollective, StepVerdict>;

// ---- Between GPUs, from ps 0 to every ps and to the workers that it names ----

/// Transfers that their ranks post together. NCCL matches transfers by order alone, so every rank
/// takes rounds in the order in which ps 0 sent them, and no two can wait for each other.
struct NcclRound {
  /// One step's pushes, from these workers.
  struct StepPushes {
    AttemptId attempt = 0;
    std::vector<WorkerIndex> workers;  ///< Ascending.
    bool only_measures = false;
    static auto fields(auto& m) { return std::tie(m.attempt, m.workers, m.only_measures); }
  };

  /// The elements [begin, end) of each shard of a tensor, counted from the shard's start.
  struct Slice {
    VariableId variable = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    bool was_summed_early = false;  ///< Then its reduce-scatter is left out.
    static auto fields(auto& m) { return std::tie(m.variable, m.begin, m.end, m.was_summed_early); }
  };

  /// As many slices as fit one of a ps's buffers.
  struct Wave {
    bool is_collective = false;  ///< Then it is a reduce-scatter and an all-gather.
    std::vector<Slice> slices;
    static auto fields(auto& m) { return std::tie(m.is_collective, m.slices); }
  };

  /// A pull. It sees the weights from before the round.
  struct Read {
    WorkerIndex worker = 0;
    RequestId request_id = 0;
    VariableId variable = 0;
    Address into;
    static auto fields(auto& m) { return std::tie(m.worker, m.request_id, m.variable, m.into); }
  };

  std::vector<StepPushes> passes{};
  std::vector<Wave> waves{};
  std::vector<Read> reads{};
  /// A bucket of tensors whose gradients every rank has offered, to be reduce-scattered while the
  /// backward pass goes on. Such a round has nothing else.
  std::vector<VariableId> early_sums{};
  static auto fields(auto& m) { return std::tie(m.passes, m.waves, m.reads, m.early_sums); }
};

// ---- Between ps 0 and every rank ----

/// The sender is alive.
struct Heartbeat {};

/// Asks ps 0 to have the job saved and stopped.
struct Interrupt {
  std::string reason = "is shutting down";  ///< Printed after the name of a standing ps.
  static auto fields(auto& m) { return std::tie(m.reason); }
};

/// Every worker has left. Each rank sends it back, as its last message. In an elastic job it goes
/// to each worker as that leaves.
struct Stop {
  bool is_early = false;  ///< Whether the job was interrupted.
  std::string warning{};  ///< For the user of a worker that leaves standing servers.
  static auto fields(auto& m) { return std::tie(m.is_early, m.warning); }
};

/// The job has failed. A rank that fails sends this to ps 0, which passes on the first it gets.
struct Abort {
  ErrorCategory category = ErrorCategory::internal;
  std::string message;

  [[nodiscard]] static Abort of(const Error& error) { return {error.category(), error.what()}; }
  [[nodiscard]] Error error() const { return {category, message}; }
  static auto fields(auto& m) { return std::tie(m.category, m.message); }
};

/// Tells ps 0 that a rank's program has failed. The rank keeps serving, so that the job can be
/// saved before it is aborted.
struct EmergencySave {
  Abort failure;
  std::optional<std::string> remembered{};
  std::uint64_t step = 0;  ///< The step for which those bytes are valid.
  static auto fields(auto& m) { return std::tie(m.failure, m.remembered, m.step); }
};

using Message = std::variant<Request, Reply, ControlMessage, Stop, Abort, NcclRound, Heartbeat,
                             Interrupt, EmergencySave>;

}  // namespace shardwell::wire
