#include "client/commit.h"

#include <utility>
#include <vector>

namespace shardwell::client {

bool CommitOperation::advance(Link& link) {
  if (!is_announced_ && draft_.gpu_check.is_done()) {
    announce(link);
    return is_announced_ = true;
  }
  if (applied_ < link.ps_count() || (link.gpu && link.gpu->has_passes())) return false;
  if (link.gpu) link.gpu->offer(nullptr);
  link.should_stop |= result_.should_stop;
  result_.should_stop = link.should_stop;
  link.last_step = result_.number;
  draft_ = {};
  finish();
  return true;
}

void CommitOperation::announce(Link& link) {
  if (draft_.samples == 0) {  // A mean over no samples has no weight, and may be NaN.
    const auto is_gradient = [](const auto& entry) {
      return entry.second->kind() == wire::PushKind::gradient;
    };
    std::erase_if(draft_.pushes, is_gradient);
    std::erase_if(draft_.gpu_pushes, is_gradient);
    std::erase_if(draft_.row_pushes, is_gradient);
  }
  for (const auto& [id, staged] : draft_.row_pushes) staged->seal(link);
  wire::Commit common{.samples = draft_.samples, .fault = find_fault(link)};
  for (const auto& [variable, lr] : draft_.rates) common.rates.push_back({variable, lr});
  for (const auto& [id, staged] : draft_.gpu_pushes) common.pushes.push_back(staged->push());
  if (link.gpu) link.gpu->offer(&draft_.gpu_pushes);

  std::vector<wire::Commit> commits(link.ps_count(), common);
  for (const auto& [id, staged] : draft_.pushes) {
    for (const auto& shard : staged->variable().shards) {
      commits[shard.ps].pushes.push_back(staged->push());
    }
  }
  commits.front().remembered = std::move(draft_.remembered);
  commits.front().completed = std::move(draft_.completed);
  commits.front().clip_norm = draft_.clip_norm;
  link.sits_out = false;
  for (wire::PsIndex ps = 0; ps < link.ps_count(); ++ps) {
    for (const auto& [id, staged] : draft_.row_pushes) {
      commits[ps].row_pushes.push_back(staged->push(link, ps));
    }
    commits[ps].bytes_read = std::exchange(link.bytes_read[ps], 0);
    link.send(ps, ticket(), std::move(commits[ps]));
  }
}

void CommitOperation::receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) {
  if (const auto* fetch = std::get_if<wire::Fetch>(&reply)) {
    return draft_.pushes.at(fetch->variable)->answer(link, from, ticket(), *fetch);
  }
  if (const auto* fetch = std::get_if<wire::FetchRows>(&reply)) {
    const StagedRows& staged = *draft_.row_pushes.at(fetch->variable);
    const store::Rows rows = staged.rows().slice(fetch->keys, staged.width());
    return link.send(from, ticket(),
                     wire::RowChunk{fetch->slice, fetch->part, rows.keys, rows.notes, rows.values});
  }
  result_ = expect<wire::Applied>(reply).result;
  ++applied_;
}

std::string CommitOperation::find_fault(const Link& link) const {
  if (const auto fault = draft_.gpu_check.fault(draft_.gpu_pushes))
    return link.describe() + " " + *fault;
  for (const auto& [id, staged] : draft_.pushes) {
    if (const auto fault = staged->fault()) return link.describe() + " " + *fault;
  }
  for (const auto& [id, staged] : draft_.row_pushes) {
    if (const auto fault = staged->fault()) return link.describe() + " " + *fault;
  }
  return {};
}

}  // namespace shardwell::client
