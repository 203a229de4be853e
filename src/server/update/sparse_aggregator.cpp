#include "server/update/sparse_aggregator.h"

#include <algorithm>
#include <utility>

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {

bool SparseAggregator::advance() {
  const bool started = start_slice();
  const auto ready =
      std::ranges::find_if(slices_, [](const auto& entry) { return entry.second.awaited.empty(); });
  const bool used = ready != slices_.end();
  if (used) finish(slices_.extract(ready).mapped());

  const auto finished = std::ranges::find_if(running_, [](const Running& running) {
    return running.input == running.aggregation.inputs.size() && running.open == 0;
  });
  if (finished == running_.end()) return started || used;
  const auto done = std::move(finished->aggregation.done);
  const bool is_whole = finished->is_whole;
  running_.erase(finished);
  done(is_whole);
  return true;
}

// A slice with k marks has fewer than k intervals of rows, and one more for each worker.
SparseAggregator::SliceBounds SparseAggregator::cut(const SparseInput& input) const {
  std::vector<store::Key> marks;
  std::uint64_t rows = 0;
  for (const SparsePush& part : input.parts) {
    marks.insert(marks.end(), part.push.marks.begin(), part.push.marks.end());
    rows += part.push.share;
  }
  std::ranges::sort(marks);
  SliceBounds cut;
  for (std::size_t end = input.parts.size(); end <= marks.size(); end += input.parts.size()) {
    if (cut.lasts.empty() || cut.lasts.back() < marks[end - 1]) cut.lasts.push_back(marks[end - 1]);
  }
  cut.lasts.push_back(store::KeyRange{}.last);
  cut.bytes = wire::RowLayout{rows, input.width}.bytes() / cut.lasts.size();
  return cut;
}

bool SparseAggregator::start_slice() {
  const auto running = std::ranges::find_if(
      running_, [](const Running& each) { return each.input < each.aggregation.inputs.size(); });
  if (running == running_.end() || 2 * bytes_open_ >= context_.settings.row_budget()) return false;
  const SparseInput& input = *running->aggregation.inputs[running->input];
  if (running->slice == 0) running->cut = cut(input);
  const auto& [lasts, bytes] = running->cut;
  const store::KeyRange keys{running->slice == 0 ? 0 : lasts[running->slice - 1] + 1,
                             lasts[running->slice]};

  Slice& slice = slices_[++slices_started_] = {&*running, running->input, bytes};
  for (const SparsePush& part : input.parts) {
    const wire::RowLayout layout{part.push.rows, input.width};
    store::SparseRows& rows = slice.parts.emplace_back();
    const store::KeyRange own{std::max(keys.first, part.push.keys.first),
                              std::min(keys.last, part.push.keys.last)};
    if (own.first > own.last) continue;
    if (part.mapped != nullptr) {
      rows = layout.view(part.mapped).slice(own, input.width);
    } else if (lost_.contains(part.worker)) {
      running->is_whole = false;
    } else {
      const auto place = static_cast<std::uint32_t>(slice.parts.size() - 1);
      context_.reply(part.worker, part.request_id,
                     wire::FetchRows{slices_started_, place, input.variable, own});
      slice.awaited.emplace(place, own);
    }
  }

  bytes_open_ += bytes;
  ++running->open;
  if (++running->slice == lasts.size()) {
    ++running->input;
    running->slice = 0;
  }
  running_.splice(running_.end(), running_, running);  // Round-robin.
  return true;
}

const SparseInput* SparseAggregator::asked_of(wire::WorkerIndex worker, std::uint64_t slice,
                                              std::uint32_t part,
                                              std::span<const store::Key> keys) const {
  const auto found = slices_.find(slice);
  if (found == slices_.end() || !found->second.awaited.contains(part)) return nullptr;
  const SparseInput& input = found->second.source();
  const store::KeyRange asked = found->second.awaited.at(part);
  const bool is_as_asked =
      input.parts[part].worker == worker &&
      std::ranges::adjacent_find(keys, std::greater_equal()) == keys.end() &&
      (keys.empty() || (keys.front() >= asked.first && keys.back() <= asked.last));
  return is_as_asked ? &input : nullptr;
}

bool SparseAggregator::expects(wire::WorkerIndex worker, const wire::PushedRows& payload) const {
  const SparseInput* const input = asked_of(worker, payload.slice, payload.part, payload.keys);
  return input != nullptr && payload.notes.size() == payload.keys.size() &&
         payload.values.size() == payload.keys.size() * input->width;
}

bool SparseAggregator::expects(wire::WorkerIndex worker, const wire::PushedBags& payload) const {
  const wire::PackedBags& bags = payload.bags;
  const SparseInput* const input = asked_of(worker, payload.slice, payload.part, bags.keys);
  return input != nullptr && bags.is_consistent() &&
         bags.keys.size() <= wire::most_packed(context_, input->width) &&
         payload.gradients.size() == bags.lengths.size() * input->width &&
         wire::cannot_overflow(payload.gradients, bags.weights);
}

void SparseAggregator::lose(wire::WorkerIndex worker) {
  for (auto& [number, slice] : slices_) {
    const std::vector<SparsePush>& parts = slice.source().parts;
    for (std::uint32_t part = 0; part < parts.size(); ++part) {
      if (parts[part].worker == worker && slice.awaited.erase(part) > 0)
        slice.running->is_whole = false;
    }
  }
}

void SparseAggregator::receive(const wire::PushedRows& payload) {
  Slice& slice = accept(payload.slice, payload.part);
  if (payload.notes.size() != payload.keys.size() ||
      payload.values.size() != payload.keys.size() * slice.source().width)
    wire::malformed();
  slice.keep(payload.part,
             store::OwnedRows::copy_of({payload.keys, payload.notes, payload.values}));
}

void SparseAggregator::receive(const wire::PushedBags& payload) {
  Slice& slice = accept(payload.slice, payload.part);
  const std::span<const float> gradients = payload.gradients;
  if (gradients.size() != payload.bags.lengths.size() * slice.source().width) wire::malformed();
  slice.fetched_bags.push_back(
      {payload.part, wire::UnpackedBags(payload.bags), {gradients.begin(), gradients.end()}});
}

SparseAggregator::Slice& SparseAggregator::accept(std::uint64_t slice, std::uint32_t part) {
  Slice& open = slices_.at(slice);
  if (open.awaited.erase(part) == 0) wire::malformed();
  return open;
}

void SparseAggregator::Slice::keep(std::uint32_t part, store::OwnedRows rows) {
  parts.at(part) = fetched.emplace_back(std::move(rows)).view();
}

store::OwnedRows SparseAggregator::expand(FetchedBags& fetched, std::size_t width) {
  wire::UnpackedBags& bags = fetched.bags;
  std::vector<store::RowMetadata> notes(bags.keys.size());
  for (const std::uint32_t number : bags.numbers) ++notes.at(number).occurrences;
  std::vector<float> values(bags.keys.size() * width);
  kernels::spread_rows(fetched.gradients.data(), bags.view(), width, values.data());
  return {std::move(bags.keys), std::move(notes), std::move(values)};
}

void SparseAggregator::finish(Slice& slice) {
  using enum wire::PushKind;
  const SparseAggregation& aggregation = slice.running->aggregation;
  const SparseInput& input = slice.source();
  for (FetchedBags& each : slice.fetched_bags) slice.keep(each.part, expand(each, input.width));
  for (const wire::PushKind kind : {gradient, assign, add, erase}) {
    chosen_.clear();
    for (std::size_t i = 0; i < slice.parts.size(); ++i) {
      if (input.parts[i].push.kind != kind || slice.parts[i].keys.empty()) continue;
      chosen_.emplace_back(slice.parts[i]).weight = input.parts[i].weight;
      bytes_in_ += wire::RowLayout{slice.parts[i].keys.size(), input.width}.bytes();
    }
    if (chosen_.empty() || !slice.running->is_whole) continue;
    if (kind == assign) std::ranges::reverse(chosen_);
    aggregation.use(input, kind, chosen_);
  }
  bytes_open_ -= slice.bytes;
  --slice.running->open;
}

}  // namespace shardwell::server
