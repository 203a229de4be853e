#include "client/staging/ps_requests.h"

#include <algorithm>

#include "client/operations/pull.h"
#include "client/staging/staged_tensor.h"
#include "store/overloaded.h"

namespace shardwell::client {

void PsRequestHandler::receive(wire::PsIndex ps, const wire::Reply::Body& request) {
  std::visit(store::Overloaded{
                 [&](const wire::FetchChunk& fetch) {
                   fetch.addends.empty() ? send_own(ps, fetch) : send_sum(ps, fetch);
                 },
                 [&](const wire::PullChunk& chunk) { store_preview(ps, chunk); },
                 [&](wire::ReceiptRequest receipt) {
                   state_.send(ps, wire::kNoRequest, wire::Receipt{receipt.attempt});
                 },
                 [](const auto& /*other*/) { wire::malformed(); },
             },
             request);
}

void PsRequestHandler::send_own(wire::PsIndex ps, const wire::FetchChunk& fetch) {
  const std::vector<StagedTensor*>& staged = variables_.at(fetch.variable).staged;
  const auto asked = std::ranges::find(staged, fetch.push, &StagedTensor::id);
  if (asked != staged.end()) return (*asked)->answer(state_, ps, fetch);
  state_.send(ps, wire::kNoRequest, wire::PushChunk{fetch.buffer, {}});
}

// A worker may be changing a gradient that it has offered. It then commits it under a new id, so
// the ps does not use this sum.
void PsRequestHandler::send_sum(wire::PsIndex ps, const wire::FetchChunk& fetch) {
  const wire::JobContext& context = state_.context;
  if (fetch.range.begin > fetch.range.end || fetch.range.size() > store::kChunkElements)
    wire::malformed();
  sum_.resize(fetch.range.size());
  sources_.clear();
  for (const auto& [worker, address, weight] : fetch.addends) {
    const std::byte* const values = context.port.map(
        context.roster.workers().at(worker),
        wire::advanced(address, fetch.range.begin * sizeof(float)), sum_.size() * sizeof(float));
    if (values == nullptr) wire::malformed();
    sources_.push_back({reinterpret_cast<const float*>(values), weight});
  }
  kernels::sum(sources_, sum_);
  if (!context.settings.compresses())
    return state_.send(ps, wire::kNoRequest, wire::PushChunk{fetch.buffer, sum_});
  const kernels::Format format = wire::format_of(context.settings.compression);
  state_.send(ps, wire::kNoRequest,
              wire::CompressedPushChunk{fetch.buffer, state_.packer.pack(format, sum_)});
}

void PsRequestHandler::store_preview(wire::PsIndex ps, const wire::PullChunk& chunk) {
  const DeclaredVariable::Shard& shard = variables_.at(chunk.variable).shard_on(ps);
  const store::ElementRange range = shard.layout.range();
  if (shard.replica.data == nullptr) wire::malformed();
  store_chunk(state_, chunk, {reinterpret_cast<float*>(shard.replica.data), range.size()},
              range.begin);
}

}  // namespace shardwell::client
