#include "client/gpu/gpu_client_state.h"

#include <algorithm>
#include <utility>

#include "wire/archive.h"

namespace shardwell::client {

using Kind = wire::NcclTransfer::Kind;

GpuClientState::GpuClientState(const wire::JobContext& context, DeclaredVariables& variables)
    : context_(context),
      worker_(context.roster.worker_at(context.self)),
      variables_(variables),
      stream_(context.gpu->make_stream()),
      download_stream_(context.gpu->make_stream()) {}

void GpuClientState::await(const std::set<CudaStream>& readers) const {
  for (CudaStream reader : readers) stream_.wait(device::Stream(stream_.gpu(), reader).fence());
}

void GpuClientState::lend_view(CudaStream reader) {
  if (viewers_.insert(reader).second && returned_)
    device::Stream(stream_.gpu(), reader).wait(*returned_);
}

void GpuClientState::end_views() {
  await_views();
  viewers_.clear();
}

float* GpuClientState::replica_of(DeclaredVariable& variable) const {
  if (is_alone() && context_.settings.shards_on_gpu) {
    return wire::pointer_at<float>(variable.shards.front().address);
  }
  if (!variable.replica) variable.replica = stream_.gpu().allocate(variable.room * sizeof(float));
  return device::as<float>(variable.replica);
}

const wire::NcclRound::StepPushes* GpuClientState::own_pass(const wire::NcclRound& round) const {
  const auto own = std::ranges::find_if(round.passes, [&](const wire::NcclRound::StepPushes& pass) {
    return std::ranges::binary_search(pass.workers, worker_);
  });
  return own != round.passes.end() ? &*own : nullptr;
}

void GpuClientState::offer(std::shared_ptr<StagedGpuTensor> staged) {
  DeclaredVariable& variable = staged->variable();
  if (!variable.early_sum) variable.early_sum = stream_.gpu().allocate(share_bytes(variable));
  offered_[variable.id] = std::move(staged);
}

void GpuClientState::end_commit() {
  pushes_ = nullptr;
  returned_.reset();
  offered_.clear();
}

void GpuClientState::expect(const wire::NcclRound& round) {
  if (!round.early_sums.empty()) ++passes_;
  if (own_pass(round) == nullptr) return;
  if (pushes_ == nullptr) wire::malformed();
  ++passes_;
}

template <class Visit>
void GpuClientState::for_each_remote(const DeclaredVariable& variable,
                                     const wire::NcclRound::Slice& slice, Visit visit) const {
  for (const DeclaredVariable::Shard& shard : variable.shards) {
    const wire::Rank rank = context_.roster.ps()[shard.ps];
    const store::ElementRange range = wire::covered(slice, shard.layout.range());
    if (rank != context_.self && range.size() > 0) visit(rank, range);
  }
}

template <class Visit>
void GpuClientState::for_each_sent(const wire::NcclRound::Wave& wave, Visit visit) const {
  if (wave.is_collective) return;
  for (const wire::NcclRound::Slice& slice : wave.slices) {
    const auto staged = pushes_->find(slice.variable);
    if (staged == pushes_->end()) continue;
    for_each_remote(staged->second->variable(), slice,
                    [&](wire::Rank rank, store::ElementRange range) {
                      visit(staged->second->push(), rank, range);
                    });
  }
}

// The worker may have replaced what it offered. The commit then has another id than this round was
// announced for, and its sum is not used.
void GpuClientState::begin(const wire::NcclRound& round, const device::Stream& stream) {
  if (own_pass(round) != nullptr) stream.wait(ready_);
  if (round.early_sums.empty()) return;
  auto& bucket = being_summed_.emplace_back();
  for (const wire::VariableId id : round.early_sums)
    stream.wait(bucket.emplace_back(offered_.at(id))->written());
}

void GpuClientState::list_early_sums(const wire::NcclRound& round, wire::NcclTransfers& transfers) {
  if (round.early_sums.empty()) return;
  for (const auto& staged : being_summed_.back()) {
    const DeclaredVariable& variable = staged->variable();
    transfers.push_back({Kind::reduce_scatter, staged->source().data, variable.early_sum.get(),
                         share_bytes(variable)});
  }
}

void GpuClientState::list_reads(const wire::NcclRound& round, wire::NcclTransfers& transfers) {
  for (const wire::NcclRound::Read& read : round.reads) {
    if (read.worker != worker_) continue;
    const DeclaredVariable& variable = variables_.at(read.variable);
    for_each_remote(variable, {read.variable, 0, variable.size},
                    [&](wire::Rank rank, store::ElementRange range) {
                      transfers.push_back({Kind::receive, nullptr,
                                           wire::pointer_at<float>(read.into) + range.begin,
                                           range.size() * sizeof(float), rank});
                    });
  }
}

void GpuClientState::list_pushes(const wire::NcclRound& round, std::size_t wave,
                                 wire::NcclTransfers& transfers) {
  if (own_pass(round) == nullptr) return;
  for_each_sent(
      round.waves[wave], [&](const wire::Push& push, wire::Rank rank, store::ElementRange range) {
        const std::uint64_t width = bytes_of(push.format);
        transfers.push_back({Kind::send,
                             wire::pointer_at<std::byte>(push.address) + range.begin * width,
                             nullptr, range.size() * width, rank});
      });
}

void GpuClientState::list_returns(const wire::NcclRound& round, std::size_t wave,
                                  wire::NcclTransfers& transfers) {
  const wire::NcclRound::StepPushes* const pass = own_pass(round);
  if (pass == nullptr || pass->only_measures) return;
  for_each_sent(round.waves[wave],
                [&](const wire::Push& push, wire::Rank rank, store::ElementRange range) {
                  if (!push.replica) return;
                  transfers.push_back({Kind::receive, nullptr,
                                       wire::pointer_at<float>(push.replica) + range.begin,
                                       range.size() * sizeof(float), rank});
                });
}

void GpuClientState::note_queued(const wire::NcclRound& round, const device::Fence& end) {
  const wire::NcclRound::StepPushes* const pass = own_pass(round);
  if (pass == nullptr || pass->only_measures) return;
  returned_ = end;
  for (const wire::NcclRound::Wave& wave : round.waves) {
    for (const wire::NcclRound::Slice& slice : wave.slices) {
      const auto variable = variables_.find(slice.variable);
      if (variable == variables_.end()) continue;
      variable->second.replica_era = pushes_->contains(slice.variable) ? era_ : 0;
    }
  }
}

void GpuClientState::end(const wire::NcclRound& round) {
  if (!round.early_sums.empty()) being_summed_.pop_front();
  if (!round.early_sums.empty() || own_pass(round) != nullptr) --passes_;
  for (const wire::NcclRound::Read& read : round.reads) {
    if (read.worker == worker_) arrived_.insert(read.request_id);
  }
}

}  // namespace shardwell::client
