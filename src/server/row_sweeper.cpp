#include "server/row_sweeper.h"

#include <algorithm>
#include <utility>

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {

bool RowSweeper::advance() {
  const bool started = start_slice();
  const auto ready =
      std::ranges::find_if(slices_, [](const auto& entry) { return entry.second.awaited == 0; });
  const bool used = ready != slices_.end();
  if (used) finish(slices_.extract(ready).mapped());

  const auto finished = std::ranges::find_if(running_, [](const Running& running) {
    return running.input == running.sweep.inputs.size() && running.open == 0;
  });
  if (finished == running_.end()) return started || used;
  const auto done = std::move(finished->sweep.done);
  running_.erase(finished);
  done();
  return true;
}

// A slice with k marks has fewer than k intervals of rows, and one more for each worker.
RowSweeper::Cut RowSweeper::cut(const RowInput& input) const {
  std::vector<store::Key> marks;
  std::uint64_t rows = 0;
  for (const RowPart& part : input.parts) {
    marks.insert(marks.end(), part.push.marks.begin(), part.push.marks.end());
    rows += part.push.share;
  }
  std::ranges::sort(marks);
  Cut cut;
  for (std::size_t end = input.parts.size(); end <= marks.size(); end += input.parts.size()) {
    if (cut.lasts.empty() || cut.lasts.back() < marks[end - 1]) cut.lasts.push_back(marks[end - 1]);
  }
  cut.lasts.push_back(store::KeyRange{}.last);
  cut.bytes = wire::RowLayout{rows, input.width}.bytes() / cut.lasts.size();
  return cut;
}

bool RowSweeper::start_slice() {
  const auto running = std::ranges::find_if(
      running_, [](const Running& each) { return each.input < each.sweep.inputs.size(); });
  if (running == running_.end() || 2 * bytes_open_ >= context_.settings.row_budget()) return false;
  const RowInput& input = running->sweep.inputs[running->input];
  if (running->slice == 0) running->cut = cut(input);
  const auto& [lasts, bytes] = running->cut;
  const store::KeyRange keys{running->slice == 0 ? 0 : lasts[running->slice - 1] + 1,
                             lasts[running->slice]};

  Slice& slice = slices_[++slices_started_] = {&*running, running->input, bytes};
  for (const RowPart& part : input.parts) {
    const wire::RowLayout layout{part.push.rows, input.width};
    store::Rows& rows = slice.parts.emplace_back();
    const store::KeyRange own{std::max(keys.first, part.push.keys.first),
                              std::min(keys.last, part.push.keys.last)};
    if (own.first > own.last) continue;
    if (const std::byte* mapped = context_.port.map(context_.roster.workers()[part.worker],
                                                    part.push.address, layout.bytes())) {
      rows = layout.view(mapped).slice(own, input.width);
    } else {
      const auto place = static_cast<std::uint32_t>(slice.parts.size() - 1);
      context_.reply(part.worker, part.ticket,
                     wire::FetchRows{slices_started_, place, input.variable, own});
      ++slice.awaited;
    }
  }

  bytes_open_ += bytes;
  ++running->open;
  if (++running->slice == lasts.size()) {
    ++running->input;
    running->slice = 0;
  }
  running_.splice(running_.end(), running_, running);  // Sweeps take turns.
  return true;
}

void RowSweeper::receive(const wire::RowChunk& chunk) {
  Slice& slice = slices_.at(chunk.slice);
  const std::size_t width = slice.running->sweep.inputs[slice.input].width;
  if (slice.awaited == 0 || chunk.notes.size() != chunk.keys.size() ||
      chunk.values.size() != chunk.keys.size() * width) {
    wire::malformed();
  }
  const Fetched& copy =
      slice.fetched.emplace_back(Fetched{{chunk.keys.begin(), chunk.keys.end()},
                                         {chunk.notes.begin(), chunk.notes.end()},
                                         {chunk.values.begin(), chunk.values.end()}});
  slice.parts.at(chunk.part) = {copy.keys, copy.notes, copy.values};
  --slice.awaited;
}

void RowSweeper::finish(const Slice& slice) {
  using enum wire::PushKind;
  const RowSweep& sweep = slice.running->sweep;
  const RowInput& input = sweep.inputs[slice.input];
  for (const wire::PushKind kind : {gradient, assign, add}) {
    chosen_.clear();
    for (std::size_t i = 0; i < slice.parts.size(); ++i) {
      if (input.parts[i].push.kind != kind || slice.parts[i].keys.empty()) continue;
      chosen_.emplace_back(slice.parts[i]).weight = input.parts[i].weight;
      bytes_in_ += wire::RowLayout{slice.parts[i].keys.size(), input.width}.bytes();
    }
    if (chosen_.empty()) continue;
    if (kind == assign) std::ranges::reverse(chosen_);
    sweep.use(slice.input, kind, chosen_);
  }
  bytes_open_ -= slice.bytes;
  --slice.running->open;
}

}  // namespace shardwell::server
