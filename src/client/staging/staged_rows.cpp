#include "client/staging/staged_rows.h"

#include <algorithm>

#include "client/staging/staged_tensor.h"
#include "wire/row_layout.h"

namespace shardwell::client {

std::pair<store::RowMetadata*, float*> StagedRows::append(ClientState& state,
                                                          std::span<const store::Key> keys) {
  const wire::RowLayout layout{keys.size(), width()};
  if (lists_.empty()) memory_ = state.regions.borrow(layout.bytes());
  std::byte* const data =
      lists_.empty() ? memory_->data : later_lists_.emplace_back(layout.bytes()).data();
  lists_.push_back(layout.view(data));
  std::ranges::copy(keys, reinterpret_cast<store::Key*>(data + layout.keys_offset()));
  return {reinterpret_cast<store::RowMetadata*>(data + layout.notes_offset()),
          reinterpret_cast<float*>(data)};
}

float* StagedRows::append_zeros(ClientState& state, const store::UniqueKeys& groups) {
  const auto [notes, out] = append(state, groups.keys());
  const std::uint32_t* numbers = nullptr;
  for (const RowNumberHints& pulled : state.pulled[table_.id]) {
    if (pulled.groups.get() == &groups) numbers = pulled.numbers.data();
  }
  for (std::size_t i = 0; i < groups.keys().size(); ++i)
    notes[i] = {0, numbers != nullptr ? numbers[i] : 0};
  for (const std::uint32_t group : groups.groups()) ++notes[group].occurrences;
  std::fill_n(out, groups.keys().size() * width(), 0.0F);
  return out;
}

void StagedRows::add(ClientState& state, const store::UniqueKeys& groups,
                     std::span<const float> values) {
  expand_bags(state);
  bags_.reset();
  store::merge_rows({values.data()}, groups.groups(), width(), wire::merge_for(kind_),
                    append_zeros(state, groups));
}

void StagedRows::add(ClientState& state, IdBags bags, std::span<const float> gradients) {
  expand_bags(state);
  if (lists_.empty() && bags.are_smaller_than_rows(width(), state.ps_count()) &&
      state.sends_rows_in_messages() && bags.are_harmless_with(gradients)) {
    bags_ = std::move(bags);
    bag_gradients_.assign(gradients.begin(), gradients.end());
    return;
  }
  bags_.reset();
  kernels::spread_rows(gradients.data(), bags.view(), width(), append_zeros(state, *bags.unique));
}

void StagedRows::expand_bags(ClientState& state) {
  if (!bags_ || !lists_.empty()) return;
  kernels::spread_rows(bag_gradients_.data(), bags_->view(), width(),
                       append_zeros(state, *bags_->unique));
}

void StagedRows::seal(ClientState& state) {
  if (lists_.size() <= 1) return;
  const store::SparseRows merged = state.merger.merge(lists_, width(), wire::merge_for(kind_));
  lists_.clear();
  later_lists_.clear();
  const auto [notes, values] = append(state, merged.keys);
  std::ranges::copy(merged.notes, notes);
  std::ranges::copy(merged.values, values);
}

wire::RowPush StagedRows::push(const ClientState& state, wire::PsIndex ps) const {
  const std::span<const store::Key> all = keys();
  const store::ElementRange share = state.keys_of(ps).within(all);
  wire::RowPush push{table_.id, kind_, address(), all.size(), share.size(), {}};
  if (share.size() > 0) push.keys = {all[share.begin], all[share.end - 1]};
  if (bags_ && share.size() <= wire::most_unmarked_rows(state.context, width())) return push;
  const std::uint64_t interval = wire::rows_per_mark(state.context, width());
  for (std::uint64_t end = share.begin + interval; end < share.end; end += interval)
    push.marks.push_back(all[end - 1]);
  return push;
}

wire::Request::Body StagedRows::answer(ClientState& state, const wire::FetchRows& fetch) {
  const std::uint64_t rows = fetch.keys.within(keys()).size();
  if (bags_ && bags_->ends.size() < rows && rows <= wire::most_packed(state.context, width())) {
    if (const auto packed = state.bag_packer.pack(keys(), bags_->view(), fetch.keys))
      return wire::PushedBags{fetch.slice, fetch.part, *packed, bag_gradients_};
  }
  expand_bags(state);
  const store::SparseRows asked = lists_.front().slice(fetch.keys, width());
  return wire::PushedRows{fetch.slice, fetch.part, asked.keys, asked.notes, asked.values};
}

std::optional<std::string> StagedRows::fault() const {
  if (bags_) return std::nullopt;
  return fault_of(kernels::largest_magnitude(lists_.front().values), table_, kind_);
}

void StageRowsOperation::start(ClientState& state) {
  const std::shared_ptr<StagedRows> staged = std::move(staged_);
  Ids ids = std::move(ids_);
  if (auto* const bags = std::get_if<IdBags>(&ids)) {
    staged->add(state, std::move(*bags), values_);
  } else {
    staged->add(state, *std::get<0>(ids), values_);
  }
  finish();
}

}  // namespace shardwell::client
