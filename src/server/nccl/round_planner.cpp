#include "server/nccl/round_planner.h"

#include <algorithm>
#include <set>
#include <utility>

namespace shardwell::server {

// NCCL only adds, and an offered gradient must stay as it is, so the samples have to be equal.
void NcclRoundPlanner::receive(wire::WorkerIndex worker, const wire::Offer& offer) {
  samples_[worker] = offer.samples;
  const bool weigh_the_same = std::ranges::all_of(
      samples_, [&](const auto& other) { return other.second == offer.samples; });
  wire::NcclRound round;
  for (const wire::Push& push : offer.pushes) {
    PushIds& ids = offered_[push.variable];
    ids[worker] = push.id;
    if (ids.size() < context_.roster.size() || !weigh_the_same) continue;
    summed_[push.variable] = ids;
    round.early_sums.push_back(push.variable);
  }
  if (round.early_sums.empty()) return;
  const wire::Message message(std::move(round));
  for (const wire::Rank rank : context_.roster.ps()) context_.port.send(rank, message);
}

void NcclRoundPlanner::forget_offers_of(wire::WorkerIndex worker) {
  if (samples_.erase(worker) == 0) return;
  for (auto& [variable, ids] : offered_) ids.erase(worker);
}

bool NcclRoundPlanner::was_summed_early(const DenseInput& input) const {
  const auto summed = summed_.find(input.variable);
  return summed != summed_.end() && std::ranges::all_of(input.parts, [&](const DensePush& part) {
           return summed->second.at(part.worker) == part.push.id;
         });
}

bool NcclRoundPlanner::announce(const std::map<std::uint64_t, NcclAggregation>& aggregations) {
  if (aggregations.empty() && reads_.empty()) return false;
  const wire::Roster& roster = context_.roster;
  wire::NcclRound round{.reads = std::exchange(reads_, {})};
  std::set<wire::Rank> ranks(roster.ps().begin(), roster.ps().end());
  for (const wire::NcclRound::Read& read : round.reads) ranks.insert(roster.workers()[read.worker]);

  std::map<wire::VariableId, VariableLoad> loads;
  for (const auto& [attempt, aggregation] : aggregations) {
    round.passes.push_back({attempt,
                            {aggregation.workers.begin(), aggregation.workers.end()},
                            !aggregation.norms.empty()});
    for (const wire::WorkerIndex worker : aggregation.workers)
      ranks.insert(roster.workers()[worker]);
    for (const DenseInput& input : aggregation.inputs) {
      VariableLoad& load = loads[input.variable];
      load.is_collective = !aggregation.keeps_gradients && is_collective(input);
      load.was_summed_early = load.is_collective && was_summed_early(input);
      load.parts += input.parts.size() + input.ignored.size();
      input.for_each_part(
          [&](const DensePush& part) { load.bytes_per_element += bytes_of(part.push.format); });
    }
  }
  for (const bool collective : {true, false}) {
    room_ = 0;
    for (const auto& [variable, load] : loads) {
      if (load.is_collective == collective) deal(variable, load, round.waves);
    }
  }

  const wire::Message message(std::move(round));
  for (const wire::Rank rank : ranks) context_.port.send(rank, message);
  return true;
}

// NCCL would sum 16-bit gradients in 16 bits, so those go to their ps as they are.
bool NcclRoundPlanner::is_collective(const DenseInput& input) const {
  return context_.has_collectives() && input.is_gradient &&
         input.parts.size() == context_.roster.size() &&
         std::ranges::all_of(input.parts, [](const DensePush& part) {
           return part.push.format == kernels::Format::float32;
         });
}

// Two waves are in flight at once, and share the buffer budget. A collective needs no buffer and
// takes whole tensors; its waves only let updates overlap with transfers.
void NcclRoundPlanner::deal(wire::VariableId variable, const VariableLoad& load,
                            std::vector<wire::NcclRound::Wave>& waves) {
  const store::GpuShard& shard = variables_.at(variable).on_gpu();
  const std::uint64_t block = shard.layout().block();
  const bool is_whole = load.is_collective || context_.roster.size() == 1;
  const std::uint64_t padding = load.parts * room_for(1, {});
  const auto cost = [&](std::uint64_t elements) {
    if (context_.roster.size() == 1) return std::uint64_t{0};
    return load.is_collective ? elements * sizeof(float)
                              : elements * load.bytes_per_element + padding;
  };

  for (std::uint64_t begin = 0; begin < shard.widest();) {
    const std::uint64_t rest = shard.widest() - begin;
    if (room_ == 0 || room_ < cost(is_whole ? rest : std::min(rest, block))) {
      waves.push_back({load.is_collective, {}});
      room_ = context_.settings.gradient_budget() / 2;
    }
    const std::uint64_t blocks =
        (room_ - std::min(room_, padding)) / (block * load.bytes_per_element);
    const std::uint64_t size =
        is_whole ? rest : std::min(rest, std::max<std::uint64_t>(blocks, 1) * block);
    waves.back().slices.push_back({variable, begin, begin + size, load.was_summed_early});
    room_ -= std::min(room_, cost(size));
    begin += size;
  }
}

}  // namespace shardwell::server
