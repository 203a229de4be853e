#include "client/gpu_link.h"

#include <algorithm>

#include "wire/archive.h"

namespace shardwell::client {

using Kind = wire::Transfer::Kind;

GpuLink::GpuLink(const wire::Context& context, Variables& variables)
    : context_(context),
      worker_(context.roster.worker_at(context.self)),
      variables_(variables),
      stream_(context.gpu->make_stream()),
      download_stream_(context.gpu->make_stream()) {}

void GpuLink::await_views() const {
  for (CudaStream viewer : viewers_) stream_.wait(device::Stream(stream_.gpu(), viewer).fence());
}

void GpuLink::end_views() {
  await_views();
  viewers_.clear();
}

float* GpuLink::replica_of(Variable& variable) const {
  if (is_alone() && context_.settings.shards_on_gpu) {
    return wire::pointer_at<float>(variable.shards.front().address);
  }
  if (!variable.replica) variable.replica = stream_.gpu().allocate(variable.room * sizeof(float));
  return device::as<float>(variable.replica);
}

const wire::Round::Pass* GpuLink::own_pass(const wire::Round& round) const {
  const auto own = std::ranges::find_if(round.passes, [&](const wire::Round::Pass& pass) {
    return std::ranges::binary_search(pass.workers, worker_);
  });
  return own != round.passes.end() ? &*own : nullptr;
}

void GpuLink::expect(const wire::Round& round) {
  if (own_pass(round) == nullptr) return;
  if (pushes_ == nullptr) wire::malformed();
  ++passes_;
}

template <class Visit>
void GpuLink::for_each_remote(const Variable& variable, const wire::Round::Slice& slice,
                              Visit visit) const {
  for (const Variable::Shard& shard : variable.shards) {
    const wire::Rank rank = context_.roster.ps()[shard.ps];
    const store::Range range = wire::covered(slice, shard.layout.range());
    if (rank != context_.self && range.size() > 0) visit(rank, range);
  }
}

template <class Visit>
void GpuLink::for_each_sent(const wire::Round::Wave& wave, Visit visit) const {
  if (wave.is_collective) return;
  for (const wire::Round::Slice& slice : wave.slices) {
    const auto staged = pushes_->find(slice.variable);
    if (staged == pushes_->end()) continue;
    for_each_remote(staged->second->variable(), slice, [&](wire::Rank rank, store::Range range) {
      visit(staged->second->push(), rank, range);
    });
  }
}

void GpuLink::list_reads(const wire::Round& round, wire::Transfers& transfers) {
  for (const wire::Round::Read& read : round.reads) {
    if (read.worker != worker_) continue;
    const Variable& variable = variables_.at(read.variable);
    for_each_remote(variable, {read.variable, 0, variable.size},
                    [&](wire::Rank rank, store::Range range) {
                      transfers.push_back({Kind::receive, nullptr,
                                           wire::pointer_at<float>(read.into) + range.begin,
                                           range.size() * sizeof(float), rank});
                    });
  }
}

void GpuLink::list_pushes(const wire::Round& round, std::size_t wave, wire::Transfers& transfers) {
  if (own_pass(round) == nullptr) return;
  for_each_sent(
      round.waves[wave], [&](const wire::Push& push, wire::Rank rank, store::Range range) {
        const std::uint64_t width = bytes_of(push.format);
        transfers.push_back({Kind::send,
                             wire::pointer_at<std::byte>(push.address) + range.begin * width,
                             nullptr, range.size() * width, rank});
      });
}

void GpuLink::list_returns(const wire::Round& round, std::size_t wave, wire::Transfers& transfers) {
  const wire::Round::Pass* const pass = own_pass(round);
  if (pass == nullptr || pass->only_measures) return;
  for_each_sent(round.waves[wave],
                [&](const wire::Push& push, wire::Rank rank, store::Range range) {
                  if (!push.replica) return;
                  transfers.push_back({Kind::receive, nullptr,
                                       wire::pointer_at<float>(push.replica) + range.begin,
                                       range.size() * sizeof(float), rank});
                });
}

void GpuLink::end(const wire::Round& round) {
  for (const wire::Round::Read& read : round.reads) {
    if (read.worker == worker_) arrived_.insert(read.ticket);
  }
  const wire::Round::Pass* const pass = own_pass(round);
  if (pass == nullptr) return;
  --passes_;
  if (pass->only_measures) return;
  for (const wire::Round::Wave& wave : round.waves) {
    for (const wire::Round::Slice& slice : wave.slices) {
      const auto variable = variables_.find(slice.variable);
      if (variable == variables_.end()) continue;
      variable->second.replica_era = pushes_->contains(slice.variable) ? era_ : 0;
    }
  }
}

}  // namespace shardwell::client
