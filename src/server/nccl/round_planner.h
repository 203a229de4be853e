#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "server/update/step_plan.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// One step's pushes to the shards on a GPU. Everything that it points to lives until `done` is
/// called.
struct NcclAggregation {
  std::span<const wire::WorkerIndex> workers;
  std::span<const DenseInput> inputs;  ///< By ascending variable; the same on every ps.
  /// If not empty, this receives the norm of each input, and no shard is updated.
  std::span<wire::BlockNorms> norms;
  /// Whether the gradients will be used again, so that no reduce-scatter may overwrite them.
  bool keeps_gradients = false;
  std::function<void()> done;
  /// Whether the ranks add up their vetoes, and update nothing unless those are 0.
  bool may_be_vetoed = false;
  wire::Address own_vetoes{};  ///< As in the commit of this rank's worker, if there is one.
};

/// Returns the bytes that one push takes in a ps's buffer, padded so that any load is aligned.
[[nodiscard]] inline std::uint64_t room_for(std::uint64_t elements, kernels::Format format) {
  return store::round_up(elements * kernels::bytes_of(format), 256);
}

/// Batches waiting steps and reads into an NCCL round, and announces it. It runs on ps 0.
class NcclRoundPlanner {
 public:
  NcclRoundPlanner(const wire::JobContext& context, ServedVariables& variables)
      : context_(context), variables_(variables) {}

  void add(const wire::NcclRound::Read& read) { reads_.push_back(read); }

  /// Announces a round for the tensors that every rank has now offered, if there are any.
  void receive(wire::WorkerIndex worker, const wire::Offer& offer);
  /// Call it when the worker's step is dropped or applied.
  void forget_offers_of(wire::WorkerIndex worker);

  /// Announces a round of these aggregations and the queued reads. Returns false if there are none.
  bool announce(const std::map<std::uint64_t, NcclAggregation>& aggregations);

 private:
  using PushIds = std::map<wire::WorkerIndex, wire::PushId>;

  /// What all of a round's steps bring to one variable.
  struct VariableLoad {
    std::uint64_t bytes_per_element = 0;
    std::uint64_t parts = 0;
    bool is_collective = false;
    bool was_summed_early = false;
  };

  [[nodiscard]] bool is_collective(const DenseInput& input) const;
  [[nodiscard]] bool was_summed_early(const DenseInput& input) const;
  void deal(wire::VariableId variable, const VariableLoad& load,
            std::vector<wire::NcclRound::Wave>& waves);

  wire::JobContext context_;
  ServedVariables& variables_;
  std::vector<wire::NcclRound::Read> reads_;
  std::map<wire::VariableId, PushIds> offered_;
  std::map<wire::VariableId, PushIds> summed_;          // By each tensor's last early round.
  std::map<wire::WorkerIndex, std::uint64_t> samples_;  // Of the steps that are offered.
  std::uint64_t room_ = 0;                              // The bytes left in the last wave.
};

}  // namespace shardwell::server
