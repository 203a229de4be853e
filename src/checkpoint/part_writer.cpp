#include "checkpoint/part_writer.h"

#include <algorithm>
#include <utility>

#include "store/table/key_index.h"

namespace shardwell::checkpoint {

void PartWriter::write(std::uint32_t variable, const store::DenseImage& shard) {
  constexpr std::uint64_t kElements = BlockInfo::kMostBytes / sizeof(float);
  wire::Bytes elements;
  for (std::uint32_t array = 0; array < shard.arrays.size(); ++array) {
    for (std::uint64_t done = 0; done < shard.range.size(); done += kElements) {
      const std::uint64_t count = std::min(kElements, shard.range.size() - done);
      const std::uint64_t first = shard.range.begin + done;
      elements.resize(count * sizeof(float));
      shard.arrays[array].read(done * sizeof(float), elements);
      append({variable, array, first, first + count - 1, count}, elements);
    }
  }
}

void PartWriter::write(std::uint32_t variable, const store::TableImage& table) {
  write_index(variable, BlockInfo::kRows, table, table.numbers);
  write_index(variable, BlockInfo::kOccurrences, table, table.occurrences);
}

void PartWriter::write_index(std::uint32_t variable, std::uint32_t array,
                             const store::TableImage& table, const store::IndexImage& index) {
  using store::IndexSlot;
  EntryWriter entries(*this, variable, array);
  std::vector<float> row(table.codec.full_floats());
  const auto add = [&](const IndexSlot& slot) {
    const std::uint32_t age = table.keeps_ages ? table.now - slot.step : 0;
    if (table.evict_after > 0 && age >= table.evict_after) return;
    if (array == BlockInfo::kOccurrences)
      return entries.add(slot.key, age, std::as_bytes(std::span(&slot.value, 1)));
    table.codec.unpack(table.row(slot.value), row.data());
    entries.add(slot.key, age, std::as_bytes(std::span(row)));
  };

  // Leaves are in key order, so sorting each is enough.
  const auto* const slots = reinterpret_cast<const IndexSlot*>(index.slots.data);
  std::vector<IndexSlot> used;
  std::vector<IndexSlot> sorted;
  std::vector<store::Key> keys;
  store::UniqueKeys order;
  for (const std::uint32_t leaf : index.leaves) {
    used.clear();
    std::ranges::copy_if(
        std::span(slots + leaf * store::KeyIndex::kLeafSlots, store::KeyIndex::kLeafSlots),
        std::back_inserter(used), [](const IndexSlot& slot) { return slot.value != 0; });
    keys.resize(used.size());
    std::ranges::transform(used, keys.begin(), &IndexSlot::key);
    order.assign(keys);
    sorted.resize(used.size());
    for (std::size_t i = 0; i < used.size(); ++i) sorted[order.groups()[i]] = used[i];
    std::ranges::for_each(sorted, add);
  }
  std::ranges::for_each(index.written, add);
  entries.flush();

  EntryWriter erasures(*this, variable, BlockInfo::erasures_of(array));
  for (const store::Key key : index.erased) erasures.add(key, 0, {});
  erasures.flush();
}

void PartWriter::append(BlockInfo block, std::span<const std::byte> content) {
  block.offset = std::exchange(offset_, offset_ + content.size());
  block.bytes = content.size();
  block.checksum = checksum_of(content);
  blocks_.push_back(block);
  file_->append(content);
}

wire::PartChecksum PartWriter::finish() {
  const wire::Bytes index = encode_index(blocks_);
  file_->append(index);
  file_->finish();
  return {offset_ + index.size(), offset_, checksum_of(index)};
}

void EntryWriter::add(store::Key key, std::uint32_t age, std::span<const std::byte> value) {
  if ((keys_.size() + 1) * (BlockInfo::kEntryHead + value.size()) > BlockInfo::kMostBytes) flush();
  keys_.push_back(key);
  ages_.push_back(age);
  values_.insert(values_.end(), value.begin(), value.end());
}

void EntryWriter::flush() {
  if (keys_.empty()) return;
  block_.clear();
  for (const auto piece : {std::as_bytes(std::span(keys_)), std::as_bytes(std::span(ages_)),
                           std::as_bytes(std::span(values_))})
    block_.insert(block_.end(), piece.begin(), piece.end());
  file_.append({variable_, array_, keys_.front(), keys_.back(), keys_.size()}, block_);
  keys_.clear();
  ages_.clear();
  values_.clear();
}

}  // namespace shardwell::checkpoint
