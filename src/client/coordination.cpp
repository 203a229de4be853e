#include "client/coordination.h"

#include <algorithm>
#include <utility>

namespace shardwell::client {
namespace {

/// Returns the payload of one round, a multiple of every element size.
std::size_t round_bytes(const wire::Context& job) {
  const std::uint64_t share = job.settings.collective_budget() / job.budget_shares();
  return std::clamp<std::uint64_t>(share / 8 * 8, 8, store::kPieceElements * sizeof(float));
}

}  // namespace

void CollectiveOperation::start(Link& link) {
  if (link.gpu) link.gpu->outdate_replicas();
  const bool listens = collective_.kind == wire::CollectiveKind::broadcast &&
                       collective_.root != link.context.roster.place(link.worker);
  const std::size_t bytes = listens ? 0 : std::min(rest_.size(), round_bytes(link.context));
  link.send(0, ticket(), wire::Contribute{collective_, rest_.first(bytes)});
}

void CollectiveOperation::receive(Link& link, wire::PsIndex /*from*/,
                                  const wire::Reply::Body& reply) {
  const std::span<const std::byte> data = expect<wire::Combined>(reply).data;
  if (data.size() > rest_.size()) wire::malformed();
  std::ranges::copy(data, rest_.begin());
  rest_ = rest_.subspan(data.size());
  if (rest_.empty()) return finish();
  start(link);
}

void GatherOperation::start(Link& link) {
  if (link.gpu) link.gpu->outdate_replicas();
  const std::size_t most =
      std::max<std::size_t>(64, round_bytes(link.context) / link.context.budget_shares());
  const auto some = rest_.first(std::min(rest_.size(), most));
  rest_ = rest_.subspan(some.size());
  link.send(0, ticket(), wire::Contribute{{wire::CollectiveKind::all_gather}, some});
}

void GatherOperation::receive(Link& link, wire::PsIndex /*from*/, const wire::Reply::Body& reply) {
  const auto& parts = expect<wire::Gathered>(reply).parts;
  parts_.resize(std::max(parts_.size(), parts.size()));
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts_[i].insert(parts_[i].end(), parts[i].begin(), parts[i].end());
  if (std::ranges::all_of(parts, &std::span<const std::byte>::empty)) return finish();
  start(link);
}

void QueueOperation::receive(Link& link, wire::PsIndex /*from*/, const wire::Reply::Body& reply) {
  answer_ = expect<wire::QueueAnswer>(reply);
  if (answer_.has_waited) link.note_sitting_out();
  finish();
}

void JoinOperation::receive(Link& /*link*/, wire::PsIndex /*from*/,
                            const wire::Reply::Body& reply) {
  const auto& [step, remembered, is_inherited] = expect<wire::Joined>(reply);
  const auto bytes = std::as_bytes(std::span(remembered));
  resumed_ = {step, {bytes.begin(), bytes.end()}, is_inherited};
  finish();
}

void CheckpointOperation::start(Link& link) {
  if (link.gpu) link.gpu->outdate_replicas();
  link.send(0, ticket(), std::move(checkpoint_));
}

void CheckpointOperation::receive(Link& /*link*/, wire::PsIndex /*from*/,
                                  const wire::Reply::Body& reply) {
  fault_ = expect<wire::Checkpointed>(reply).fault;
  finish();
}

void CountOperation::receive(Link& /*link*/, wire::PsIndex /*from*/,
                             const wire::Reply::Body& reply) {
  before_ = expect<wire::Counted>(reply).before;
  finish();
}

void TakeOperation::receive(Link& link, wire::PsIndex /*from*/, const wire::Reply::Body& reply) {
  const auto& [work, has_waited] = expect<wire::Taken>(reply);
  work_ = work;
  if (has_waited) link.note_sitting_out();
  finish();
}

void ReportOperation::start(Link& link) {
  shards_.resize(link.ps_count());
  for (wire::PsIndex ps = 0; ps < link.ps_count(); ++ps) {
    link.send(ps, ticket(), wire::Report{std::exchange(link.bytes_read[ps], 0), only_});
  }
}

void ReportOperation::receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) {
  shards_[from] = expect<wire::Reported>(reply).stats;
  if (++answered_ == link.ps_count()) finish();
}

void WithdrawOperation::start(Link& link) {
  link.note_sitting_out();
  link.send(0, ticket(), how_);
  finish();
}

}  // namespace shardwell::client
