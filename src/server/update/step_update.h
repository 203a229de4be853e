#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "server/nccl/nccl_aggregator.h"
#include "server/update/early_reduction.h"
#include "server/update/sparse_aggregator.h"

namespace shardwell::server {

/// One attempt at a step on one ps, as a state machine:
///
///     reducing -> measuring -> prepared -> applying or reading -> done
///         \___________\___________\______> discarded
///
/// To reduce is to sum what cannot be read in place into this ps's own memory. So once every ps is
/// prepared, the step can be applied whole even if its workers die. A step that has nothing to
/// fetch or to measure starts at `applying`, and reads each gradient once, where its worker left
/// it. If a worker has asked only for the mean gradient, that is sent, and nothing is applied.
class StepUpdate {
 public:
  /// All of them outlive the update. `nccl` is null unless the shards of tensors are on the GPU.
  struct Services {
    const wire::JobContext& context;
    ServedVariables& variables;
    EarlyReduction& dense;
    SparseAggregator& sparse;
    NcclAggregator* nccl;
    store::RowMerger& merger;
    const LostWorkers& lost;
  };

  StepUpdate(const Services& services, wire::AttemptId attempt, StepCommits commits,
             bool is_rejected);
  StepUpdate(const StepUpdate&) = delete;
  StepUpdate& operator=(const StepUpdate&) = delete;
  ~StepUpdate() = default;

  /// Leads to a `StepPrepared` for ps 0, unless a worker is lost.
  void prepare(bool measures_norm, bool only_reads);
  void receive_receipt() { --receipts_awaited_; }
  void discard();
  void apply(wire::StepOrder order);
  /// Whether its order has left the rejection to the GPUs, and `judge` has not been called since.
  [[nodiscard]] bool awaits_verdict() const { return awaits_verdict_; }
  /// `fault` says why the GPUs have skipped the update, if they have.
  void judge(std::string fault);

  /// Does about one chunk's work. Returns false if there was none to do.
  bool advance();

  [[nodiscard]] bool is_ordered() const {
    return phase_ > Phase::prepared && phase_ != Phase::discarded;
  }
  /// Whether it is done or discarded, and nothing refers to it any more.
  [[nodiscard]] bool is_over() const {
    return phase_ >= Phase::done && aggregations_ == 0 && !awaits_verdict_;
  }

  [[nodiscard]] const StepCommits& commits() const { return commits_; }
  [[nodiscard]] const std::vector<wire::WorkerIndex>& workers() const { return workers_; }
  [[nodiscard]] std::vector<wire::WorkerIndex> take_workers() { return std::move(workers_); }
  /// The memory that its sums take.
  [[nodiscard]] std::uint64_t pending_bytes() const { return pending_bytes_; }

  // Once it is ordered:
  [[nodiscard]] const StepResult& result() const { return result_; }
  [[nodiscard]] bool only_reads() const { return only_reads_; }
  [[nodiscard]] const std::vector<wire::VariableNorm>& variable_norms() const {
    return variable_norms_;
  }
  [[nodiscard]] std::vector<wire::ConfirmedPreview> confirmed_for(wire::WorkerIndex worker) const;
  /// Whether previews were right, or would have been.
  [[nodiscard]] bool was_predictable() const { return was_predictable_; }
  [[nodiscard]] std::uint64_t dense_bytes() const { return dense_bytes_; }

 private:
  enum class Phase : std::uint8_t {
    reducing,
    measuring,
    prepared,
    applying,
    reading,
    done,
    discarded
  };

  /// The merged rows of one slice of a table.
  struct PendingRows {
    const SparseInput* input = nullptr;
    wire::PushKind kind = wire::PushKind::gradient;
    store::OwnedRows rows;
  };

  [[nodiscard]] bool is_reduced();
  void request_receipts();
  void prepare_rows(const SparseInput& input, wire::PushKind kind,
                    std::span<const store::SparseRows> lists);
  void measure(std::size_t input, std::uint64_t chunk, std::span<const kernels::Source> sources);
  void report_prepared();
  void choose_changes(float scale);
  void update_rows(const SparseInput& input, wire::PushKind kind,
                   std::span<const store::SparseRows> lists);
  bool apply_some();
  bool send_means();

  /// Calls `use(input, chunk, sources)` for the next host chunks, until they have `enough`
  /// elements. Returns false if none was left.
  template <class Use>
  bool visit_next_chunks(Use use, std::uint64_t enough = store::kChunkElements);
  template <class Predicate>
  void aggregate_rows(Predicate is_wanted, SparseAggregation::Use use);
  void aggregate_on_gpu(std::span<wire::BlockNorms> norms);

  const Services& services_;
  wire::AttemptId attempt_;
  StepCommits commits_;
  std::vector<wire::WorkerIndex> workers_;
  StepPlan plan_;
  Phase phase_ = Phase::prepared;
  int aggregations_ = 0;  // Of rows, and on the GPU, that are under way.
  bool lacks_rows_ = false;
  std::size_t receipts_awaited_ = 0;
  bool only_reads_ = false;
  bool awaits_verdict_ = false;

  // By dense input; null or missing where all pushes are read in place.
  std::vector<std::shared_ptr<PendingSum>> sums_;
  std::list<PendingRows> rows_;
  std::uint64_t pending_bytes_ = 0;
  std::vector<wire::BlockNorms> norms_;  // For the dense inputs, then the sparse ones, if it clips.

  std::size_t next_input_ = 0;
  std::uint64_t next_chunk_ = 0;
  std::vector<kernels::Source> sources_;
  std::vector<float> mean_;
  std::size_t next_reader_ = 0;  // The place among the commits to which `mean_` goes next.
  wire::PullChunk mean_chunk_;

  StepResult result_;
  std::vector<wire::VariableNorm> variable_norms_;
  std::vector<const PendingSum*> confirmed_;
  bool was_predictable_ = true;
  std::uint64_t dense_bytes_ = 0;
};

}  // namespace shardwell::server
