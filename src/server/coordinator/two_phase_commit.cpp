#include "server/coordinator/two_phase_commit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <utility>

namespace shardwell::server {

void TwoPhaseCommit::propose(Proposal proposal) {
  wire::StepOrder order{.workers = std::move(proposal.workers),
                        .fault = {},
                        .clip_norm = proposal.clip_norm,
                        .attempt = ++attempts_,
                        .only_reads = proposal.only_reads};
  const bool measures_norm =
      (proposal.clip_norm > 0 || proposal.reads_norms) && !proposal.is_rejected;
  if (!proposal.needs_prepare && !measures_norm) return decide_(std::move(order));
  context_.tell_every_ps(wire::PrepareStep{attempts_, order.workers, proposal.is_rejected,
                                           measures_norm, proposal.only_reads});
  undecided_.emplace(attempts_, Attempt{std::move(order)});
}

void TwoPhaseCommit::receive(wire::PsIndex ps, wire::StepPrepared prepared) {
  const auto entry = undecided_.find(prepared.attempt);
  if (entry == undecided_.end()) return;  // It has been discarded.
  entry->second.prepared.emplace(ps, std::move(prepared.norms));
  if (entry->second.prepared.size() < context_.roster.ps().size()) return;
  Attempt attempt = std::move(undecided_.extract(entry).mapped());
  add_up_norms(attempt);
  decide_(std::move(attempt.order));
}

std::vector<wire::WorkerIndex> TwoPhaseCommit::discard_step_of(wire::WorkerIndex worker) {
  for (auto& [id, attempt] : undecided_) {
    if (std::erase(attempt.order.workers, worker) == 0) continue;
    context_.tell_every_ps(wire::DiscardStep{id});
    return std::move(undecided_.extract(id).mapped().order.workers);
  }
  return {};
}

// Blocks are summed by variable name and position, which no layout or arrival order changes.
void TwoPhaseCommit::add_up_norms(Attempt& attempt) const {
  std::map<std::string_view, wire::BlockNorms> by_name;
  for (const auto& [ps, shards] : attempt.prepared) {
    for (const auto& [variable, squares] : shards) {
      const store::VariableSpec& spec = registry_.spec(variable);
      by_name[spec.name].variable = variable;
      std::vector<double>& all = by_name[spec.name].squares;
      if (spec.is_table && all.size() == squares.size()) {
        std::ranges::transform(all, squares, all.begin(), std::plus());
      } else {
        all.insert(all.end(), squares.begin(), squares.end());
      }
    }
  }
  double total = 0;
  for (const auto& [name, blocks] : by_name) {
    total = std::accumulate(blocks.squares.begin(), blocks.squares.end(), total);
    if (!attempt.order.only_reads) continue;
    attempt.order.norms.push_back(
        {blocks.variable,
         std::sqrt(std::accumulate(blocks.squares.begin(), blocks.squares.end(), 0.0))});
  }
  attempt.order.gradient_norm = std::sqrt(total);
}

}  // namespace shardwell::server
