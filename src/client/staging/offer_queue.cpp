#include "client/staging/offer_queue.h"

#include <utility>

namespace shardwell::client {

void OfferQueue::add(const std::shared_ptr<StagedTensor>& staged) {
  if (!staged->looks_final()) return;
  bucket_.push_back(staged);
  bytes_ += staged->values().size_bytes();
}

void OfferQueue::add(const std::shared_ptr<StagedGpuTensor>& staged) {
  if (!staged->can_be_offered()) return;
  gpu_bucket_.push_back(staged);
  bytes_ += staged->variable().size * sizeof(float);
}

void OfferQueue::send(ClientState& state, const Rates& rates) {
  std::map<wire::PsIndex, wire::Offer> offers;
  for (const auto& weak : std::exchange(bucket_, {})) {
    const std::shared_ptr<StagedTensor> staged = weak.lock();
    if (!staged || !staged->looks_final() || staged->id() != 0) continue;
    const auto rate = rates.find(staged->variable().id);
    for (DeclaredVariable::Shard& shard : staged->variable().shards) {
      wire::Offer& offer = offers.try_emplace(shard.ps, wire::Offer{samples_}).first->second;
      offer.pushes.push_back(staged->announce(state, shard));
      if (rate != rates.end()) offer.rates.push_back({rate->first, rate->second});
    }
  }
  // ps 0 alone plans what travels between GPUs.
  for (const auto& weak : std::exchange(gpu_bucket_, {})) {
    const std::shared_ptr<StagedGpuTensor> staged = weak.lock();
    if (!staged || !staged->can_be_offered()) continue;
    staged->set_id(++state.last_push_id);
    state.gpu.value().offer(staged);
    offers.try_emplace(0, wire::Offer{samples_}).first->second.pushes.push_back(staged->push());
  }
  bytes_sent_ += std::exchange(bytes_, 0);
  has_offered_ |= !offers.empty();
  for (auto& [ps, offer] : offers) state.send(ps, wire::kNoRequest, std::move(offer));
}

void WithdrawOffersOperation::start(ClientState& state) {
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps)
    state.send(ps, request_id(), wire::WithdrawOffers{});
}

void WithdrawOffersOperation::receive(ClientState& state, wire::PsIndex /*from*/,
                                      const wire::Reply::Body& reply) {
  expect<wire::OffersWithdrawn>(reply);
  if (++answered_ == state.ps_count()) finish();
}

}  // namespace shardwell::client
