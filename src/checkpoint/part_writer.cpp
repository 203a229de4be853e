#include "checkpoint/part_writer.h"

#include <algorithm>

#include "checkpoint/format.h"
#include "store/table/key_index.h"

namespace shardwell::checkpoint {
namespace {

using Slot = store::KeyIndex::Slot;

class CheckpointPartWriter {
 public:
  CheckpointPartWriter(FileSystem& files, const Path& path) : file_(files.create(path)) {}

  void write(std::uint32_t variable, const store::DenseImage& shard) {
    constexpr std::uint64_t kElements = BlockInfo::kMostBytes / sizeof(float);
    for (std::uint32_t array = 0; array < shard.arrays.size(); ++array) {
      for (std::uint64_t done = 0; done < shard.range.size(); done += kElements) {
        const std::uint64_t count = std::min(kElements, shard.range.size() - done);
        const std::uint64_t first = shard.range.begin + done;
        buffer_.resize(count * sizeof(float));
        shard.arrays[array].read(done * sizeof(float), buffer_);
        append({variable, array, first, first + count - 1, count});
      }
    }
  }

  void write(std::uint32_t variable, const store::TableImage& table) {
    write_entries({variable, BlockInfo::kRows}, table, table.numbers);
    write_entries({variable, BlockInfo::kOccurrences}, table, table.occurrences);
  }

  [[nodiscard]] wire::PartChecksum finish() {
    const wire::Bytes index = encode_index(blocks_);
    file_->append(index);
    file_->finish();
    return {offset_ + index.size(), offset_, checksum_of(index)};
  }

 private:
  static std::uint32_t age_of(const store::TableImage& table, const Slot& slot) {
    return table.keeps_ages ? table.now - slot.step : 0;
  }

  static std::size_t value_bytes(const BlockInfo& block, const store::TableImage& table) {
    return block.array == BlockInfo::kRows ? table.codec.full_floats() * sizeof(float)
                                           : sizeof(std::uint32_t);
  }

  // Leaves are in key order, so sorting each is enough.
  void write_entries(const BlockInfo& kind, const store::TableImage& table,
                     const store::IndexImage& index) {
    const std::size_t most = BlockInfo::kMostBytes / (sizeof(store::Key) + sizeof(std::uint32_t) +
                                                      value_bytes(kind, table));
    const auto* const slots = reinterpret_cast<const Slot*>(index.slots.data);
    std::vector<Slot> entries;
    for (const std::uint32_t leaf : index.leaves) {
      const auto before = std::ssize(entries);
      for (const Slot& slot :
           std::span(slots + leaf * store::KeyIndex::kLeafSlots, store::KeyIndex::kLeafSlots)) {
        if (slot.value != 0 && (table.evict_after == 0 || age_of(table, slot) < table.evict_after))
          entries.push_back(slot);
      }
      std::ranges::sort(entries.begin() + before, entries.end(), {}, &Slot::key);
      std::span<const Slot> rest = entries;
      for (; rest.size() >= most; rest = rest.subspan(most))
        write_block(kind, table, rest.first(most));
      entries.erase(entries.begin(), entries.end() - std::ssize(rest));
    }
    if (!entries.empty()) write_block(kind, table, entries);
  }

  void write_block(BlockInfo block, const store::TableImage& table, std::span<const Slot> entries) {
    const std::size_t width = value_bytes(block, table);
    buffer_.resize(entries.size() * (sizeof(store::Key) + sizeof(std::uint32_t) + width));
    auto* const keys = reinterpret_cast<store::Key*>(buffer_.data());
    auto* const ages = reinterpret_cast<std::uint32_t*>(keys + entries.size());
    auto* const values = reinterpret_cast<std::byte*>(ages + entries.size());
    const auto* const rows = reinterpret_cast<const float*>(table.rows.data);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const Slot& slot = entries[i];
      keys[i] = slot.key;
      ages[i] = age_of(table, slot);
      if (block.array == BlockInfo::kRows) {
        table.codec.unpack(rows + (slot.value - 1) * table.codec.stored_floats(),
                           reinterpret_cast<float*>(values + i * width));
      } else {
        std::memcpy(values + i * width, &slot.value, width);
      }
    }
    append({block.variable, block.array, entries.front().key, entries.back().key, entries.size()});
  }

  void append(BlockInfo block) {
    block.offset = std::exchange(offset_, offset_ + buffer_.size());
    block.bytes = buffer_.size();
    block.checksum = checksum_of(buffer_);
    blocks_.push_back(block);
    file_->append(buffer_);
  }

  std::unique_ptr<FileSystem::WritableFile> file_;
  std::uint64_t offset_ = 0;
  std::vector<BlockInfo> blocks_;
  wire::Bytes buffer_;
};

}  // namespace

wire::PartChecksum write_part(FileSystem& files, const Path& path,
                              std::span<const store::ShardImage> shards) {
  CheckpointPartWriter writer(files, path);
  for (std::uint32_t variable = 0; variable < shards.size(); ++variable) {
    std::visit([&](const auto& shard) { writer.write(variable, shard); }, shards[variable]);
  }
  return writer.finish();
}

}  // namespace shardwell::checkpoint
