#include "checkpoint/layered_table.h"

#include <algorithm>
#include <utility>

namespace shardwell::checkpoint {

LayeredTable::LayeredTable(std::span<const OpenLayer> layers, std::string_view name) {
  std::uint32_t now = 0;
  for (auto layer = layers.rbegin(); layer != layers.rend() && !is_complete_; ++layer) {
    const std::vector<wire::LayerTable>& tables = layer->info.tables;
    const auto table = std::ranges::find(tables, name, &wire::LayerTable::name);
    if (table == tables.end()) break;
    if (sources_.empty()) {
      now = table->clock;
      evict_after_ = table->evict_after;
    }
    sources_.push_back({layer->file.get(), static_cast<std::uint32_t>(table - tables.begin()),
                        now - table->clock});
    is_complete_ = table->is_complete;
  }
}

bool LayeredTable::read_row(store::Key key, std::span<float> into) const {
  for (const auto& [file, variable, aging] : sources_) {
    if (const auto place = file->find(variable, BlockInfo::kRows, key)) {
      if (evict_after_ > 0 && has_expired(file->age_at(*place) + aging)) return false;
      file->read_row_at(*place, into);
      return true;
    }
    if (file->find(variable, BlockInfo::erasures_of(BlockInfo::kRows), key)) return false;
  }
  return false;
}

void LayeredTable::prepare_to_read_rows() const {
  for (const Source& source : sources_) source.file->prepare_to_find(source.variable);
}

std::uint64_t LayeredTable::count_rows() const {
  std::uint64_t rows = 0;
  if (sources_.size() == 1) {  // A layer holds no row that had expired when it was written.
    const Source& only = sources_.front();
    for (const BlockInfo& block : only.file->blocks_of(only.variable, BlockInfo::kRows))
      rows += block.count;
    return rows;
  }
  for (Cursor cursor(*this, BlockInfo::kRows); cursor.next();) ++rows;
  return rows;
}

LayeredTable::Cursor::Cursor(LayeredTable table, std::uint32_t array, store::KeyRange keys)
    : table_(std::move(table)), keys_(keys) {
  for (const Source& source : table_.sources_) {
    for (const bool is_erasure : {false, true}) {
      const auto blocks = source.file->blocks_of(
          source.variable, is_erasure ? BlockInfo::erasures_of(array) : array);
      if (!blocks.empty()) runs_.push_back({source, is_erasure, blocks});
    }
  }
}

bool LayeredTable::Cursor::fill(Run& run) const {
  for (; run.rest.size() == 0; run.unread = run.unread.subspan(1)) {
    if (run.unread.empty()) return false;
    const BlockInfo& block = run.unread.front();
    if (block.last < keys_.first || block.first > keys_.last) continue;
    run.block = run.source.file->entries(block, run.buffer);
    run.rest = keys_.within(run.block.keys);
  }
  return true;
}

// There are few layers, so a scan of their heads is faster than a heap.
std::optional<LayeredTable::Cursor::Entry> LayeredTable::Cursor::next() {
  for (;;) {
    const Run* first = nullptr;
    for (Run& run : runs_) {
      if (fill(run) && (first == nullptr || run.key() < first->key())) first = &run;
    }
    if (first == nullptr) return std::nullopt;

    const auto& [keys, ages, values] = first->block;
    const std::size_t at = first->rest.begin;
    const std::size_t width = values.size() / keys.size();
    const Entry entry{keys[at], ages[at] + first->source.aging, values.subspan(at * width, width),
                      first->is_erasure};
    for (Run& run : runs_) {
      if (run.rest.size() > 0 && run.key() == entry.key) ++run.rest.begin;
    }
    // What an expired entry hides is older still, so it needs no erasure in its place.
    if (entry.is_erasure ? !table_.is_complete_ : !table_.has_expired(entry.age)) return entry;
  }
}

}  // namespace shardwell::checkpoint
