#include "transport/nccl/round_runner.h"

#include <algorithm>
#include <utility>

namespace shardwell::transport {

NcclRoundRunner::NcclRoundRunner(device::Gpu& gpu, std::unique_ptr<Nccl> nccl, std::size_t ranks,
                                 std::vector<wire::NcclParticipant*> participants)
    : transfer_stream_(gpu.make_stream()),
      update_stream_(gpu.make_stream()),
      buckets_(transfer_stream_, ranks),
      nccl_(std::move(nccl)),
      participants_(std::move(participants)) {}

bool NcclRoundRunner::advance(bool may_begin) {
  if (is_idle()) return false;
  if (nccl_ && !nccl_->is_ready()) {
    transfer_stream_.gpu().mark_awaited();
    return false;
  }
  return queue_some(may_begin) || end_oldest();
}

bool NcclRoundRunner::end_oldest() {
  if (running_.empty() || !running_.front().end.is_passed()) return false;
  for (wire::NcclParticipant* participant : participants_) participant->end(running_.front().round);
  running_.pop_front();
  standstill_ = {};
  return true;
}

// Early sums end only as the backward pass does, and the rounds behind them must not wait for that.
bool NcclRoundRunner::can_begin(const wire::NcclRound& round) const {
  return (running_.empty() || !running_.back().round.early_sums.empty()) &&
         std::ranges::all_of(participants_,
                             [&](auto* participant) { return participant->is_ready_for(round); });
}

bool NcclRoundRunner::queue_some(bool may_begin) {
  if (rounds_.empty()) return false;
  const wire::NcclRound& round = rounds_.front();
  switch (stage_) {
    case Stage::idle:
      if (!may_begin || !can_begin(round)) return false;
      for (wire::NcclParticipant* participant : participants_)
        participant->begin(round, transfer_stream_);
      exchange_ = 0;
      [[fallthrough]];
    case Stage::planning:
      plan(round);
      [[fallthrough]];
    case Stage::posting:
      buckets_.unpack();
      if (buckets_.has_groups()) {
        nccl_->post(buckets_.pack(), transfer_stream_);
      } else {
        follow_up(round);
      }
  }
  return true;
}

// Between two ranks, each kind of list has transfers of only one party in each direction. So both
// ranks arrive at the same order.
void NcclRoundRunner::plan(const wire::NcclRound& round) {
  standstill_ = {};
  transfers_.clear();
  for (wire::NcclParticipant* participant : participants_) {
    if (exchange_ > 0) break;
    participant->list_early_sums(round, transfers_);
    participant->list_reads(round, transfers_);
  }
  for (wire::NcclParticipant* participant : participants_) {
    if (exchange_ < round.waves.size()) participant->list_pushes(round, exchange_, transfers_);
  }
  for (wire::NcclParticipant* participant : participants_) {
    if (exchange_ >= kLag) participant->list_returns(round, exchange_ - kLag, transfers_);
  }

  transfer_stream_.wait(std::exchange(updated_.at(exchange_ % kLag), {}));
  buckets_.plan(transfers_);
  stage_ = Stage::posting;
}

void NcclRoundRunner::follow_up(const wire::NcclRound& round) {
  if (exchange_ < round.waves.size()) {
    update_stream_.wait(transfer_stream_.fence());
    for (wire::NcclParticipant* participant : participants_)
      participant->compute(round, exchange_, update_stream_);
    updated_.at(exchange_ % kLag) = update_stream_.fence();
  }
  const bool was_last = round.waves.empty() || ++exchange_ == round.waves.size() + kLag;
  stage_ = was_last ? Stage::idle : Stage::planning;
  if (!was_last) return;
  const device::Fence end = transfer_stream_.fence();
  for (wire::NcclParticipant* participant : participants_) participant->note_queued(round, end);
  running_.push_back({std::move(rounds_.front()), end});
  rounds_.pop_front();
}

}  // namespace shardwell::transport
