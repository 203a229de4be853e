#include "server/update/early_reduction.h"

#include <algorithm>
#include <utility>

namespace shardwell::server {

void EarlyReduction::receive(wire::WorkerIndex worker, const wire::Offer& offer) {
  for (const wire::Push& push : offer.pushes)
    offers_[push.variable][worker] = {push, offer.samples};
  for (const auto& [id, lr] : offer.rates) offers_.at(id).at(worker).rate = lr;
  if (!std::ranges::binary_search(expected_, worker)) return;
  for (const wire::Push& push : offer.pushes)
    start_if_all_offered(push.variable, offers_[push.variable]);
}

void EarlyReduction::start_if_all_offered(wire::VariableId id, const OffersByWorker& offers) {
  if (offers.size() < expected_.size()) return;
  std::uint64_t samples = 0;
  for (const wire::WorkerIndex worker : expected_) {
    if (!offers.contains(worker)) return;
    samples += offers.at(worker).samples;
  }
  DenseInput input{
      .variable = id, .layout = variables_.at(id).layout(), .parts = {}, .is_gradient = true};
  std::optional<double> rate;
  for (const wire::WorkerIndex worker : expected_) {
    const Offered& offered = offers.at(worker);
    input.parts.push_back(
        dense_push(context_, input.layout, worker, offered.push, offered.samples, samples));
    if (!rate) rate = offered.rate;
  }
  sums_.erase(id);
  if (!input.is_mapped()) sums_[id] = reducer_.start(std::move(input), guess_basis(id, rate));
}

void EarlyReduction::withdraw(wire::WorkerIndex worker) {
  for (auto& [id, offers] : offers_) offers.erase(worker);
  if (std::ranges::binary_search(expected_, worker)) sums_.clear();
}

std::shared_ptr<PendingSum> EarlyReduction::take_or_start(const DenseInput& input,
                                                          std::optional<double> rate) {
  if (auto early = sums_.extract(input.variable); early && early.mapped()->is_of(input))
    return std::move(early.mapped());
  return reducer_.start(input,
                        input.is_gradient ? guess_basis(input.variable, rate) : std::nullopt);
}

void EarlyReduction::pause() {
  sums_.clear();
  expected_.clear();
}

void EarlyReduction::expect_step_after(const StepResult& step,
                                       std::vector<wire::WorkerIndex> workers,
                                       bool was_predictable) {
  if (context_.settings.mode != Mode::sync) return;
  for (auto& [id, offers] : offers_)
    std::erase_if(offers, [&](const auto& offer) {
      return std::ranges::binary_search(workers, offer.first);
    });
  if (step.samples > 0 || last_trainers_.empty()) {
    last_trainers_ = std::move(workers);
    sends_previews_ = was_predictable;
  }
  expected_ = last_trainers_;
  next_step_ = step.number + 1;
}

std::optional<UpdateBasis> EarlyReduction::guess_basis(wire::VariableId id,
                                                       std::optional<double> rate) const {
  if (!sends_previews_) return std::nullopt;
  UpdateBasis basis{variables_[id].config, next_step_, variables_[id].revision};
  if (rate) store::set_learning_rate(basis.config.optimizer, *rate);
  return basis;
}

}  // namespace shardwell::server
