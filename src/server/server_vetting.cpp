// How a standing server validates a worker's request before it acts on it.

#include <fmt/format.h>

#include <algorithm>

#include "server/server.h"
#include "store/optimizers.h"
#include "store/overloaded.h"
#include "wire/row_layout.h"

namespace shardwell::server {
namespace {

void insist(bool holds) {
  if (!holds) wire::malformed();
}

template <class Shard>
Shard& shard_of(Variables& variables, wire::VariableId id) {
  auto* const shard = id < variables.size() ? std::get_if<Shard>(&variables[id].shard) : nullptr;
  if (shard == nullptr) wire::malformed();
  return *shard;
}

void vet_values(std::span<const float> values) {
  insist(std::isfinite(kernels::largest_magnitude(values)));
}

void vet_commit(Variables& variables, const wire::Commit& commit) {
  std::set<wire::VariableId> pushed;
  const auto vet_push = [&](wire::VariableId id, wire::PushKind kind) {
    const bool has_optimizer = !std::holds_alternative<NoOptimizer>(variables[id].tuning.optimizer);
    insist(pushed.insert(id).second);
    insist(kind == wire::PushKind::assign ||
           (has_optimizer ? kind == wire::PushKind::gradient && commit.samples > 0
                          : kind == wire::PushKind::add));
  };
  insist(commit.samples <= std::uint64_t{1} << 40U &&
         (!commit.remembered || commit.remembered->size() <= kMaxRememberedBytes));
  insist(std::isfinite(commit.clip_norm.value_or(0)) && commit.clip_norm.value_or(0) >= 0);
  for (const wire::Push& push : commit.pushes) {
    insist(shard_of<store::DenseShard>(variables, push.variable).layout().pieces() > 0 &&
           push.format == kernels::Format::float32);
    vet_push(push.variable, push.kind);
  }
  for (const wire::RowPush& push : commit.row_pushes) {
    shard_of<store::TableShard>(variables, push.variable);
    insist(push.share <= push.rows && push.rows <= std::uint64_t{1} << 32U &&
           std::ranges::count(push.marks, store::KeyRange{}.last) == 0);
    vet_push(push.variable, push.kind);
  }
  for (const wire::RateChange& rate : commit.rates) {
    insist(rate.variable < variables.size());
    store::check_learning_rate(rate.lr);
  }
}

void vet_contribution(const wire::Contribute& contribution) {
  const auto& [kind, element, reduction, root, bytes] = contribution.collective;
  insist(kind <= wire::CollectiveKind::all_gather && element <= wire::Element::int64 &&
         reduction <= Reduction::max);
  if (kind == wire::CollectiveKind::all_gather)
    return insist(contribution.data.size() <= store::kPieceElements * sizeof(float));
  const std::size_t width = kind == wire::CollectiveKind::broadcast ? 1
                            : element == wire::Element::float32     ? 4
                                                                    : 8;
  insist(contribution.data.size() <= bytes && contribution.data.size() % width == 0);
}

void vet_swap(Variables& variables, const wire::SwapState& swap) {
  insist(swap.piece < shard_of<store::DenseShard>(variables, swap.variable).layout().pieces());
  if (swap.replacement) std::ranges::for_each(swap.replacement->slots, vet_values);
}

void vet_queue_call(const wire::QueueCall& call) {
  store::check_name(call.queue);
  const auto* const push = std::get_if<wire::PushRecord>(&call.what);
  insist(call.timeout.value_or(0) >= 0 &&
         (push == nullptr || push->record.size() <= kMaxRecordBytes));
}

void vet_size(const store::VariableSpec& spec, const Variables& variables,
              const store::MemoryBudget& budget, std::size_t ps_count) {
  const std::uint64_t bytes = spec.size() * sizeof(float) *
                              static_cast<std::uint64_t>(1 + store::slot_count(spec.tuning)) /
                              ps_count;
  if (spec.is_table || budget.allows(bytes) ||
      std::ranges::count(variables, spec.name, &Variable::name) > 0)
    return;
  throw Error(
      ErrorCategory::usage,
      fmt::format("\"{}\" needs {} bytes on each ps, which is past their memory limit{}. Start "
                  "more of them",
                  spec.name, bytes, budget.used_by_others() > 0 ? " for all jobs together" : ""));
}

}  // namespace

void Server::vet(wire::Rank from, const wire::Request& request) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  const auto vet_chunk = [&](const wire::Chunk& chunk) {
    insist(sweeper_.gatherer().expects(worker, chunk));
    vet_values(chunk.values);
  };
  const auto for_ps_0 = [&] { coordinator().vet(worker, request.body); };
  std::visit(store::Overloaded{
                 [&](const wire::Commit& commit) {
                   insist(!updater_.has_commit_of(worker));
                   vet_commit(variables_, commit);
                   if (coordinator_) for_ps_0();
                 },
                 [&](const wire::Chunk& chunk) { vet_chunk(chunk); },
                 [&](const wire::PackedChunk& chunk) { vet_chunk(unpacked(chunk)); },
                 [&](const wire::RowChunk& chunk) {
                   insist(row_sweeper_.expects(worker, chunk));
                   vet_values(chunk.values);
                 },
                 [&](const wire::Read& read) {
                   insist(read.piece <
                          shard_of<store::DenseShard>(variables_, read.variable).layout().pieces());
                 },
                 [&](const wire::ReadRows& read) {
                   insist(read.keys.size() <=
                          wire::rows_per_piece(
                              shard_of<store::TableShard>(variables_, read.variable).width()));
                 },
                 [&](const wire::ScanRows& scan) {
                   shard_of<store::TableShard>(variables_, scan.variable);
                 },
                 [&](const wire::ReadOnGpu& /*read*/) { wire::malformed(); },
                 [&](const wire::Report& /*report*/) {},
                 [&](const wire::Declare& declare) {
                   for_ps_0();
                   store::check(declare.spec);
                   vet_size(declare.spec, variables_, budget_, context_.roster.ps().size());
                 },
                 [&](const wire::Contribute& contribution) {
                   vet_contribution(contribution);
                   for_ps_0();
                 },
                 [&](const wire::Checkpoint& checkpoint) {
                   for_ps_0();
                   insist(context_.settings.checkpoints &&
                          checkpoint.remembered.size() <= kMaxRememberedBytes);
                 },
                 [&](const wire::Count& count) {
                   for_ps_0();
                   store::check_name(count.name);
                 },
                 [&](const wire::Take& take) {
                   for_ps_0();
                   store::check_name(take.queue);
                   insist(take.most > 0);
                 },
                 [&](const wire::SwapState& swap) { vet_swap(variables_, swap); },
                 [&](const wire::QueueCall& call) {
                   for_ps_0();
                   vet_queue_call(call);
                 },
                 [&](const auto& /*other*/) { for_ps_0(); },
             },
             request.body);
}

}  // namespace shardwell::server
