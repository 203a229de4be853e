// How a standing server validates a worker's request before it acts on it.

#include <fmt/format.h>

#include <algorithm>

#include "server/server.h"
#include "store/optimizers.h"
#include "store/overloaded.h"
#include "wire/row_layout.h"

namespace shardwell::server {
namespace {

constexpr std::uint64_t kLargestCollective = std::uint64_t{1} << 40U;

void expect_valid(bool holds) {
  if (!holds) wire::malformed();
}

template <class Shard>
Shard& shard_of(ServedVariables& variables, wire::VariableId id) {
  auto* const shard = id < variables.size() ? std::get_if<Shard>(&variables[id].shard) : nullptr;
  if (shard == nullptr) wire::malformed();
  return *shard;
}

void validate_values(std::span<const float> values) {
  expect_valid(std::isfinite(kernels::largest_magnitude(values)));
}

void validate_commit(ServedVariables& variables, const wire::Commit& commit) {
  std::set<wire::VariableId> pushed;
  const auto validate_push = [&](wire::VariableId id, wire::PushKind kind) {
    const bool has_optimizer = !std::holds_alternative<NoOptimizer>(variables[id].config.optimizer);
    expect_valid(pushed.insert(id).second);
    expect_valid(kind == wire::PushKind::assign ||
                 (has_optimizer ? kind == wire::PushKind::gradient && commit.samples > 0
                                : kind == wire::PushKind::add));
  };
  expect_valid(commit.samples <= std::uint64_t{1} << 40U &&
               (!commit.remembered || commit.remembered->size() <= kMaxRememberedBytes));
  expect_valid(std::isfinite(commit.clip_norm.value_or(0)) && commit.clip_norm.value_or(0) >= 0);
  for (const wire::Push& push : commit.pushes) {
    expect_valid(shard_of<store::DenseShard>(variables, push.variable).layout().chunks() > 0 &&
                 push.format == kernels::Format::float32 && push.id != 0 && !push.host);
    validate_push(push.variable, push.kind);
  }
  for (const wire::RowPush& push : commit.row_pushes) {
    shard_of<store::TableShard>(variables, push.variable);
    expect_valid(push.share <= push.rows && push.rows <= std::uint64_t{1} << 32U &&
                 std::ranges::count(push.marks, store::KeyRange{}.last) == 0);
    validate_push(push.variable,
                  push.kind == wire::PushKind::erase ? wire::PushKind::assign : push.kind);
  }
  expect_valid(commit.reads ? std::ranges::is_sorted(*commit.reads) : !commit.reads_norms);
  expect_valid(commit.scale >= 0 && commit.scale <= 1 && !commit.vetoes);
  for (const wire::RateChange& rate : commit.rates) {
    expect_valid(rate.variable < variables.size());
    store::check_learning_rate(rate.lr);
  }
}

void validate_offer(ServedVariables& variables, const wire::Offer& offer) {
  validate_commit(variables,
                  {.samples = offer.samples, .pushes = offer.pushes, .rates = offer.rates});
  std::set<wire::VariableId> offered;
  for (const wire::Push& push : offer.pushes) {
    expect_valid(push.kind == wire::PushKind::gradient);
    offered.insert(push.variable);
  }
  for (const wire::RateChange& rate : offer.rates) expect_valid(offered.contains(rate.variable));
}

void validate_read(const wire::JobContext& context, ServedVariables& variables,
                   const wire::ReadBags& read) {
  const std::size_t width = shard_of<store::TableShard>(variables, read.variable).width();
  expect_valid(read.bags.is_consistent() &&
               std::max(read.bags.keys.size(), read.bags.lengths.size()) <=
                   wire::most_packed(context, width));
}

void validate_contribution(const wire::CollectiveInput& input, bool is_root) {
  using enum wire::CollectiveKind;
  const auto& [kind, element, reduction, root, bytes, block_bytes] = input.collective;
  expect_valid(kind <= reduce_scatter && element <= wire::ElementType::int64 &&
               reduction <= Reduction::max && input.bytes <= kLargestCollective);
  expect_valid((element != wire::ElementType::byte) ==
               (kind == all_reduce || kind == reduce_scatter));
  expect_valid(bytes % wire::bytes_of(element) == 0 && block_bytes % wire::bytes_of(element) == 0);
  expect_valid(kind != barrier || bytes == 0);
  expect_valid(kind == all_gather || input.bytes == (kind == broadcast && !is_root ? 0 : bytes));
  expect_valid(input.data.empty() || (input.data.size() == input.bytes &&
                                      input.bytes <= store::kChunkElements * sizeof(float)));
}

void validate_swap(ServedVariables& variables, const wire::AccessOptimizerState& swap) {
  expect_valid(swap.chunk <
               shard_of<store::DenseShard>(variables, swap.variable).layout().chunks());
  if (swap.replacement) std::ranges::for_each(swap.replacement->slots, validate_values);
}

void validate_queue_call(const wire::QueueCall& call) {
  store::check_name(call.queue);
  const auto* const push = std::get_if<wire::PushRecord>(&call.what);
  expect_valid(call.timeout.value_or(0) >= 0 &&
               (push == nullptr || push->record.size() <= kMaxRecordBytes));
}

void validate_size(const store::VariableSpec& spec, const ServedVariables& variables,
                   const store::MemoryBudget& budget, std::size_t ps_count) {
  const std::uint64_t bytes = spec.size() * sizeof(float) *
                              static_cast<std::uint64_t>(1 + store::slot_count(spec.config)) /
                              ps_count;
  if (spec.is_table || budget.allows(bytes) ||
      std::ranges::count(variables, spec.name, &ServedVariable::name) > 0)
    return;
  throw Error(
      ErrorCategory::usage,
      fmt::format("\"{}\" needs {} bytes on each ps, which is past their memory limit{}. Start "
                  "more of them",
                  spec.name, bytes, budget.used_by_others() > 0 ? " for all jobs together" : ""));
}

}  // namespace

void Server::validate_chunk(wire::WorkerIndex worker, const wire::PushChunk& payload) {
  const auto asked = fetcher_.request_for(worker, payload.buffer);
  expect_valid(asked.has_value());
  // Only what was merely offered may be taken back.
  const wire::Commit* const commit = updater_.commit_of(worker);
  const bool may_be_withdrawn =
      payload.values.empty() && asked->push != 0 &&
      (commit == nullptr || std::ranges::count(commit->pushes, asked->push, &wire::Push::id) == 0);
  expect_valid(may_be_withdrawn || payload.values.size() == asked->range.size());
  validate_values(payload.values);
}

void Server::validate(wire::Rank from, const wire::Request& request) {
  const wire::WorkerIndex worker = context_.roster.worker_at(from);
  const auto for_ps_0 = [&] { coordinator().validate(worker, request.body); };
  std::visit(
      store::Overloaded{
          [&](const wire::Commit& commit) {
            expect_valid(updater_.commit_of(worker) == nullptr);
            validate_commit(variables_, commit);
            if (coordinator_) for_ps_0();
          },
          [&](const wire::Offer& offer) {
            expect_valid(updater_.commit_of(worker) == nullptr);
            validate_offer(variables_, offer);
          },
          [&](wire::WithdrawOffers /*withdraw*/) {
            expect_valid(updater_.commit_of(worker) == nullptr);
          },
          [&](const wire::PushChunk& payload) { validate_chunk(worker, payload); },
          [&](const wire::CompressedPushChunk& payload) {
            validate_chunk(worker, unpacked(payload));
          },
          [&](const wire::PushedRows& payload) {
            expect_valid(sparse_.expects(worker, payload));
            validate_values(payload.values);
          },
          [&](const wire::PushedBags& payload) { expect_valid(sparse_.expects(worker, payload)); },
          [&](const wire::ReadBags& read) { validate_read(context_, variables_, read); },
          [&](const wire::ReadChunk& read) {
            expect_valid(read.chunk <
                         shard_of<store::DenseShard>(variables_, read.variable).layout().chunks());
          },
          [&](const wire::ReadRows& read) {
            expect_valid(read.keys.size() <=
                         wire::rows_per_chunk(
                             shard_of<store::TableShard>(variables_, read.variable).width()));
          },
          [&](const wire::ScanRows& scan) {
            shard_of<store::TableShard>(variables_, scan.variable);
          },
          [&](const wire::ReadOnGpu& /*read*/) { wire::malformed(); },
          [&](const wire::BindShard& /*bind*/) { wire::malformed(); },
          [&](const wire::PushesChecked& /*checked*/) { wire::malformed(); },
          [&](wire::Receipt /*receipt*/) { wire::malformed(); },
          [&](const wire::CollectiveSlice& payload) {
            expect_valid(collective_ && collective_->expects(worker, payload));
          },
          [&](const wire::GetShardStats& /*report*/) {},
          [&](const wire::DeclareVariable& declare) {
            for_ps_0();
            store::check(declare.spec);
            validate_size(declare.spec, variables_, budget_, context_.roster.ps().size());
          },
          [&](const wire::CollectiveInput& contribution) {
            validate_contribution(contribution,
                                  context_.roster.place(worker) == contribution.collective.root);
            for_ps_0();
          },
          [&](const wire::CheckpointRequest& checkpoint) {
            for_ps_0();
            expect_valid(context_.settings.checkpoints &&
                         checkpoint.remembered.size() <= kMaxRememberedBytes);
          },
          [&](const wire::AddToCounter& count) {
            for_ps_0();
            store::check_name(count.name);
          },
          [&](const wire::TakeWork& take) {
            for_ps_0();
            store::check_name(take.queue);
            expect_valid(take.most > 0);
          },
          [&](const wire::AccessOptimizerState& swap) { validate_swap(variables_, swap); },
          [&](const wire::QueueCall& call) {
            for_ps_0();
            validate_queue_call(call);
          },
          [&](const auto& /*other*/) { for_ps_0(); },
      },
      request.body);
}

}  // namespace shardwell::server
