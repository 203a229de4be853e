#include "client/operations/pull_rows.h"

#include <algorithm>
#include <utility>

#include "wire/row_layout.h"

namespace shardwell::client {

void PullRowsOperation::start(ClientState& state) {
  for (wire::PsIndex ps = 0; ps < state.ps_count(); ++ps) {
    unasked_.push_back(state.keys_of(ps).within(groups_->keys()));
  }
  numbers_.resize(groups_->keys().size());
  if (groups_->keys().empty()) {
    std::ranges::fill(rows_, 0.0F);  // Of bags, which are all empty.
    return finish();
  }
  distinct_ = state.regions.borrow(groups_->keys().size() * table_.size * sizeof(float));
}

bool PullRowsOperation::advance(ClientState& state) {
  bool asked = false;
  for (wire::PsIndex turn = 0; turn < state.ps_count() && state.may_ask(); ++turn) {
    const wire::PsIndex ps = (turn + state.worker) % state.ps_count();
    if (unasked_[ps].size() == 0 || 2 * state.keys_awaited[ps] > state.most_keys_awaited()) {
      continue;
    }
    ask(state, ps);
    asked = true;
  }
  return asked;
}

void PullRowsOperation::ask(ClientState& state, wire::PsIndex ps) {
  const std::uint64_t size = std::min(
      {unasked_[ps].size(), wire::rows_per_chunk(table_.size), state.most_keys_awaited() / 2});
  const std::uint64_t first = std::exchange(unasked_[ps].begin, unasked_[ps].begin + size);
  const std::uint64_t row_bytes = table_.size * sizeof(float);
  awaited_[first] = size;
  state.bytes_awaited += size * row_bytes;
  state.keys_awaited[ps] += size;
  state.send(ps, request_id(),
             wire::ReadRows{table_.id, first, as_new_,
                            wire::advanced(distinct_->address, first * row_bytes),
                            groups_->keys().subspan(first, size)});
}

void PullRowsOperation::receive(ClientState& state, wire::PsIndex from,
                                const wire::Reply::Body& reply) {
  const auto& [first, sent, numbers] = expect<wire::PulledRows>(reply);
  const auto entry = awaited_.extract(first);
  if (entry.empty()) wire::malformed();
  const std::uint64_t size = entry.mapped();
  if (!sent.empty() && sent.size() != size * table_.size) wire::malformed();
  if (numbers.size() != size) wire::malformed();
  auto* const distinct = reinterpret_cast<float*>(distinct_->data);
  std::ranges::copy(numbers, &numbers_[first]);
  std::ranges::copy(sent, distinct + first * table_.size);

  state.bytes_awaited -= size * table_.size * sizeof(float);
  state.keys_awaited[from] -= size;
  if ((arrived_ += size) == groups_->keys().size()) {
    if (bags_) {
      kernels::pool_rows(distinct, groups_->keys(), bags_->view(), table_.size, rows_.data());
    } else {
      kernels::pick_rows(distinct, groups_->groups(), table_.size, rows_.data());
    }
    bags_.reset();
    distinct_.reset();
    auto& [last, before] = state.pulled[table_.id];
    before = std::exchange(last, {std::move(groups_), std::move(numbers_)});
    finish();
  }
}

void ScanOperation::start(ClientState& state) {
  state.send(cursor_.ps, request_id(), wire::ScanRows{table_.id, cursor_.from});
}

void ScanOperation::receive(ClientState& state, wire::PsIndex from,
                            const wire::Reply::Body& reply) {
  const auto& [keys, values, next] = expect<wire::ScannedRows>(reply);
  if (values.size() != keys.size() * table_.size) wire::malformed();
  ids_.resize(keys.size());
  std::ranges::transform(keys, ids_.begin(), store::id_of);
  rows_.assign(values.begin(), values.end());
  if (next) {
    next_ = {from, *next};
  } else if (from + 1 < state.ps_count()) {
    next_ = {from + 1, 0};
  }
  finish();
}

}  // namespace shardwell::client
