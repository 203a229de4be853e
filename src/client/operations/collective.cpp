#include "client/operations/collective.h"

#include <algorithm>

namespace shardwell::client {
namespace {

/// The largest input that goes to ps 0, which holds one from every worker and answers them all.
std::size_t most_inline(const wire::JobContext& job, wire::CollectiveKind kind) {
  constexpr std::uint64_t kFewest = 64;
  if (kind == wire::CollectiveKind::reduce_scatter) return 0;
  std::uint64_t share = job.settings.collective_budget() / job.budget_shares();
  if (kind == wire::CollectiveKind::all_gather) share /= job.budget_shares();
  return std::clamp(share, kFewest, store::kChunkElements * sizeof(float));
}

template <class T>
std::span<T> range_of(std::span<T> all, std::uint64_t offset, std::uint64_t bytes) {
  if (offset > all.size() || bytes > all.size() - offset) wire::malformed();
  return all.subspan(offset, bytes);
}

}  // namespace

void CollectiveOperation::start(ClientState& state) {
  if (collective_.kind == wire::CollectiveKind::broadcast &&
      collective_.root != state.context.roster.place(state.worker))
    input_ = {};
  const bool is_small = input_.size() <= most_inline(state.context, collective_.kind);
  state.send(0, request_id(),
             wire::CollectiveInput{collective_, input_.size(),
                                   input_.first(is_small ? input_.size() : 0)});
}

void CollectiveOperation::receive(ClientState& state, wire::PsIndex from,
                                  const wire::Reply::Body& reply) {
  if (const auto* const fetch = std::get_if<wire::FetchSlice>(&reply)) {
    const auto bytes = range_of(input_, fetch->offset, fetch->bytes);
    return state.send(from, request_id(), wire::CollectiveSlice{fetch->slice, bytes}, {bytes});
  }
  if (const auto* const result = std::get_if<wire::SliceResult>(&reply)) return store(*result);
  if (const auto* const sent = std::get_if<wire::SlicesSent>(&reply)) {
    if (!sent->fault.empty())
      throw Error(ErrorCategory::peer_lost, "a collective has failed: " + sent->fault);
    if (sent->has_missed_steps) state.outdate_copies();
    if (++ps_done_ == state.ps_count()) end(sent->parts);
    return;
  }
  const auto& [parts, has_missed_steps] = expect<wire::CollectiveResult>(reply);
  if (has_missed_steps) state.outdate_copies();
  for (std::uint32_t part = 0; part < parts.size(); ++part)
    store({part, parts[part].size(), 0, parts[part]});
  end(parts.size());
}

void CollectiveOperation::store(const wire::SliceResult& result) {
  std::span<std::byte> target = output_;
  if (collective_.kind == wire::CollectiveKind::all_gather) {
    parts_.resize(std::max(parts_.size(), std::size_t{result.part} + 1));
    parts_[result.part].resize(result.part_bytes);
    target = parts_[result.part];
  }
  target = range_of(target, result.offset, result.data.size());
  // libstdc++ 12 makes a memmove of this, but not of ranges::copy from constant elements.
  std::copy_n(result.data.data(), target.size(), target.data());
}

void CollectiveOperation::end(std::size_t parts) {
  if (collective_.kind == wire::CollectiveKind::all_gather) parts_.resize(parts);
  finish();
}

}  // namespace shardwell::client
