#include "client/pull_rows.h"

#include <algorithm>
#include <utility>

#include "wire/row_layout.h"

namespace shardwell::client {
namespace {

/// Returns how many keys a worker may have outstanding at one ps, within that ps's budget.
std::uint64_t most_keys_awaited(const wire::Context& job) {
  return std::max<std::uint64_t>(
      64, job.settings.row_budget() / sizeof(store::Key) / job.budget_shares());
}

}  // namespace

void PullRowsOperation::start(Link& link) {
  for (wire::PsIndex ps = 0; ps < link.ps_count(); ++ps) {
    unasked_.push_back(link.keys_of(ps).within(groups_->keys()));
  }
  numbers_.resize(groups_->keys().size());
  if (groups_->keys().empty()) return finish();
  distinct_ = link.regions.borrow(groups_->keys().size() * table_.size * sizeof(float));
}

bool PullRowsOperation::advance(Link& link) {
  bool asked = false;
  for (wire::PsIndex turn = 0; turn < link.ps_count() && link.may_ask(); ++turn) {
    const wire::PsIndex ps = (turn + link.worker) % link.ps_count();
    if (unasked_[ps].size() == 0 || 2 * link.keys_awaited[ps] > most_keys_awaited(link.context)) {
      continue;
    }
    ask(link, ps);
    asked = true;
  }
  return asked;
}

void PullRowsOperation::ask(Link& link, wire::PsIndex ps) {
  const std::uint64_t size = std::min({unasked_[ps].size(), wire::rows_per_piece(table_.size),
                                       most_keys_awaited(link.context) / 2});
  const std::uint64_t first = std::exchange(unasked_[ps].begin, unasked_[ps].begin + size);
  const std::uint64_t row_bytes = table_.size * sizeof(float);
  awaited_[first] = size;
  link.bytes_awaited += size * row_bytes;
  link.keys_awaited[ps] += size;
  link.send(ps, ticket(),
            wire::ReadRows{table_.id, first, as_new_,
                           wire::advanced(distinct_->address, first * row_bytes),
                           groups_->keys().subspan(first, size)});
}

void PullRowsOperation::receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) {
  const auto& [first, sent, numbers] = expect<wire::RowPiece>(reply);
  const auto entry = awaited_.extract(first);
  if (entry.empty()) wire::malformed();
  const std::uint64_t size = entry.mapped();
  if (!sent.empty() && sent.size() != size * table_.size) wire::malformed();
  if (numbers.size() != size) wire::malformed();
  auto* const distinct = reinterpret_cast<float*>(distinct_->data);
  std::ranges::copy(numbers, &numbers_[first]);
  std::ranges::copy(sent, distinct + first * table_.size);

  link.bytes_awaited -= size * table_.size * sizeof(float);
  link.keys_awaited[from] -= size;
  if ((arrived_ += size) == groups_->keys().size()) {
    kernels::pick_rows(distinct, groups_->groups(), table_.size, rows_.data());
    distinct_.reset();
    auto& [last, before] = link.pulled[table_.id];
    before = std::exchange(last, {std::move(groups_), std::move(numbers_)});
    finish();
  }
}

void ScanOperation::start(Link& link) {
  link.send(cursor_.ps, ticket(), wire::ScanRows{table_.id, cursor_.from});
}

void ScanOperation::receive(Link& link, wire::PsIndex from, const wire::Reply::Body& reply) {
  const auto& [keys, values, next] = expect<wire::ScannedRows>(reply);
  if (values.size() != keys.size() * table_.size) wire::malformed();
  ids_.resize(keys.size());
  std::ranges::transform(keys, ids_.begin(), store::id_of);
  rows_.assign(values.begin(), values.end());
  if (next) {
    next_ = {from, *next};
  } else if (from + 1 < link.ps_count()) {
    next_ = {from + 1, 0};
  }
  finish();
}

}  // namespace shardwell::client
