#include "server/update/shard_updater.h"

#include <algorithm>
#include <utility>

#include "wire/archive.h"

namespace shardwell::server {

ShardUpdater::ShardUpdater(const wire::JobContext& context, ServedVariables& variables,
                           ChunkFetcher& fetcher, SparseAggregator& sparse, NcclAggregator* nccl,
                           ShardCheckpointer& checkpointer, const LostWorkers& lost)
    : context_(context),
      fetcher_(fetcher),
      checkpointer_(checkpointer),
      lost_(lost),
      reducer_(context, variables, fetcher),
      early_(context, variables, reducer_),
      services_{context_, variables, early_, sparse, nccl, merger_, lost} {}

void ShardUpdater::receive(wire::WorkerIndex worker, const wire::Offer& offer) {
  services_.nccl != nullptr ? services_.nccl->receive(worker, offer)
                            : early_.receive(worker, offer);
}

void ShardUpdater::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                           wire::WithdrawOffers /*withdraw*/) {
  if (services_.nccl != nullptr) services_.nccl->forget_offers_of(worker);
  early_.withdraw(worker);
  withdrawals_.emplace_back(worker, request_id);
}

void ShardUpdater::receive(wire::WorkerIndex worker, wire::RequestId request_id,
                           wire::Commit commit) {
  if (commit_of(worker) != nullptr) wire::malformed();
  commits_[worker] =
      std::make_shared<WorkerCommit>(WorkerCommit{worker, request_id, std::move(commit)});
}

void ShardUpdater::receive(wire::Receipt receipt) {
  if (const auto update = open_.find(receipt.attempt); update != open_.end())
    update->second.receive_receipt();
}

void ShardUpdater::receive(wire::DiscardStep discard) {
  std::erase_if(unprepared_,
                [&](const auto& prepare) { return prepare.attempt == discard.attempt; });
  if (const auto update = open_.find(discard.attempt); update != open_.end())
    update->second.discard();
}

const wire::Commit* ShardUpdater::commit_of(wire::WorkerIndex worker) const {
  const auto found = commits_.find(worker);
  return found != commits_.end() && found->second ? &found->second->commit : nullptr;
}

// Host memory that was mapped stays mapped, and what was prepared has been fetched.
std::optional<std::uint64_t> ShardUpdater::step_that_needs(wire::WorkerIndex worker) const {
  for (const auto& [attempt, update] : open_) {
    if (services_.nccl != nullptr && update.is_ordered() &&
        std::ranges::count(update.workers(), worker) > 0)
      return update.result().number;
  }
  for (const auto& waiting : orders_) {
    const auto* const order = std::get_if<wire::StepOrder>(&waiting);
    if (order != nullptr && !order->only_reads && std::ranges::count(order->workers, worker) > 0 &&
        (services_.nccl != nullptr || commit_of(worker) == nullptr))
      return order->step;
  }
  return std::nullopt;
}

bool ShardUpdater::awaits_verdict() const {
  return std::ranges::any_of(open_, [](const auto& each) { return each.second.awaits_verdict(); });
}

void ShardUpdater::lose(wire::WorkerIndex worker) {
  early_.withdraw(worker);
  // Only a launcher's job orders steps that were never prepared, and so do not hold their commits.
  if (context_.settings.is_elastic) commits_.erase(worker);
}

bool ShardUpdater::begin_next() { return begin_order() || begin_prepare(); }

bool ShardUpdater::begin_prepare() {
  if (unprepared_.empty() || !has_room_to_prepare()) return false;
  const auto& [attempt, workers, is_rejected, measures_norm, only_reads] = unprepared_.front();
  StepUpdate* const update = open(attempt, workers, is_rejected);
  if (update == nullptr) return false;
  update->prepare(measures_norm, only_reads);
  early_.pause();
  unprepared_.pop_front();
  return true;
}

// Async attempts overlap, so that a ps takes from several workers' links at once. Every ps begins
// them in the same order, so the oldest is never kept waiting by a newer one.
bool ShardUpdater::has_room_to_prepare() const {
  constexpr std::size_t kAlwaysRoomFor = 2;
  if (context_.settings.mode == Mode::sync) return open_.empty();
  std::uint64_t bytes = 0;
  for (const auto& [attempt, update] : open_) bytes += update.pending_bytes();
  return open_.size() < kAlwaysRoomFor || 2 * bytes < context_.settings.gradient_budget();
}

// A worker that has seen its sync step applied relies on the values holding still, so those steps
// never overlap. Async steps on a GPU do, to share an NCCL round.
bool ShardUpdater::begin_order() {
  if (orders_.empty() || checkpointer_.holds_shards()) return false;
  if (auto* const order = std::get_if<wire::StepOrder>(&orders_.front())) {
    const bool may_overlap = services_.nccl != nullptr && context_.settings.mode == Mode::async;
    if (applying_ > 0 && !may_overlap) return false;
    const auto prepared = open_.find(order->attempt);
    StepUpdate* const update = prepared != open_.end()
                                   ? &prepared->second
                                   : open(order->attempt, order->workers, !order->fault.empty());
    if (update == nullptr) return false;
    early_.pause();
    update->apply(std::move(*order));
    ++applying_;
  } else {
    if (applying_ > 0 || checkpointer_.is_busy()) return false;
    checkpointer_.save(std::get<wire::SaveShards>(orders_.front()));
  }
  orders_.pop_front();
  return true;
}

StepUpdate* ShardUpdater::open(wire::AttemptId attempt,
                               const std::vector<wire::WorkerIndex>& workers, bool is_rejected) {
  if (!std::ranges::all_of(
          workers, [this](wire::WorkerIndex worker) { return commit_of(worker) != nullptr; }))
    return nullptr;
  StepCommits commits(workers.size());
  std::ranges::transform(workers, commits.begin(),
                         [this](wire::WorkerIndex worker) { return commits_.at(worker); });
  return &open_.try_emplace(attempt, services_, attempt, std::move(commits), is_rejected)
              .first->second;
}

bool ShardUpdater::advance() {
  bool has_worked = acknowledge_withdrawals();
  if (applying_ == 0) has_worked |= reducer_.send_preview();
  for (auto next = open_.begin(); next != open_.end();) {
    const auto entry = next++;
    StepUpdate& update = entry->second;
    if (auto verdict = verdicts_.extract(entry->first)) update.judge(std::move(verdict.mapped()));
    has_worked |= update.advance();
    if (!update.is_over()) continue;
    if (update.is_ordered()) {
      // A worker that is told that its step is over may leave, so nothing may be on its way from
      // it.
      if (std::ranges::any_of(update.workers(),
                              [this](wire::WorkerIndex worker) { return fetcher_.awaits(worker); }))
        continue;
      update.only_reads() ? conclude_reading(update) : conclude(update);
      --applying_;
    }
    open_.erase(entry);
    has_worked = true;
  }
  return has_worked;
}

void ShardUpdater::conclude(StepUpdate& update) {
  for (ServedVariable& variable : services_.variables) {
    if (auto* const table = std::get_if<store::TableShard>(&variable.shard)) table->end_step();
  }
  for (const auto& each : update.commits()) {
    if (services_.nccl != nullptr) services_.nccl->forget_offers_of(each->worker);
    if (lost_.contains(each->worker)) continue;
    context_.reply(each->worker, each->request_id,
                   wire::StepApplied{update.result(), update.confirmed_for(each->worker)});
    commits_[each->worker].reset();
  }
  bytes_in_ += update.dense_bytes();
  early_.expect_step_after(update.result(), update.take_workers(), update.was_predictable());
}

void ShardUpdater::conclude_reading(const StepUpdate& update) {
  for (const auto& each : update.commits()) {
    if (!each->commit.reads || lost_.contains(each->worker)) continue;
    wire::MeansSent sent{!update.result().accepted, update.result().samples};
    if (context_.self == context_.roster.coordinator()) sent.norms = update.variable_norms();
    context_.reply(each->worker, each->request_id, std::move(sent));
    commits_[each->worker].reset();
  }
}

bool ShardUpdater::acknowledge_withdrawals() {
  return std::erase_if(withdrawals_, [this](const auto& withdrawal) {
           const auto [worker, request_id] = withdrawal;
           if (fetcher_.awaits(worker)) return false;
           context_.reply(worker, request_id, wire::OffersWithdrawn{});
           return true;
         }) > 0;
}

}  // namespace shardwell::server
