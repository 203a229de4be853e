#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "server/coordinator/variable_registry.h"
#include "wire/port.h"

namespace shardwell::server {

/// Makes steps all or nothing. It has every ps prepare a step, and lets it be ordered only once all
/// have. It also adds up their partial norms. It runs on ps 0.
class TwoPhaseCommit {
 public:
  /// The commits that the sequencer has released together.
  struct Proposal {
    std::vector<wire::WorkerIndex> workers;  ///< Ascending.
    bool is_rejected = false;
    bool needs_prepare = false;  ///< If not, and it does not clip, it is decided at once.
    double clip_norm = 0;
    bool only_reads = false;  ///< Whether some worker only asks for the mean gradient.
    bool reads_norms = false;
  };

  /// Gets an order that lacks only what the sequencer and the checkpoint scheduler add.
  using Decide = std::function<void(wire::StepOrder)>;

  TwoPhaseCommit(const wire::JobContext& context, const VariableRegistry& registry, Decide decide)
      : context_(context), registry_(registry), decide_(std::move(decide)) {}

  void propose(Proposal proposal);
  void receive(wire::PsIndex ps, wire::StepPrepared prepared);

  /// Discards the undecided step that the worker is in, and returns that step's other workers.
  [[nodiscard]] std::vector<wire::WorkerIndex> discard_step_of(wire::WorkerIndex worker);

 private:
  struct Attempt {
    wire::StepOrder order;
    std::map<wire::PsIndex, std::vector<wire::BlockNorms>> prepared{};
  };

  void add_up_norms(Attempt& attempt) const;

  wire::JobContext context_;
  const VariableRegistry& registry_;
  Decide decide_;
  wire::AttemptId attempts_ = 0;
  std::map<wire::AttemptId, Attempt> undecided_;
};

}  // namespace shardwell::server
