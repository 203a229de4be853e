#include "checkpoint/part_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "store/optimizers.h"

namespace shardwell::checkpoint {
namespace {

bool fits(const BlockInfo& block, const store::VariableSpec& spec) {
  if (block.count == 0 || block.count > BlockInfo::kMostBytes || block.first > block.last)
    return false;
  if (!spec.is_table) {
    return block.array <= kernels::kMaxSlots && block.last < spec.size() &&
           block.count == block.last - block.first + 1 &&
           block.bytes == block.count * sizeof(float);
  }
  std::size_t words = block.array == BlockInfo::kOccurrences ? 1 : 0;
  if (block.array == BlockInfo::kRows)
    words = spec.size() + store::first_row_state(spec.config, spec.size()).size();
  return block.array < BlockInfo::kTableArrays &&
         block.bytes == block.count * (BlockInfo::kEntryHead + words * sizeof(float));
}

std::pair<std::uint32_t, std::uint32_t> array_of(const BlockInfo& block) {
  return {block.variable, block.array};
}

}  // namespace

PartReader::PartReader(FileSystem& files, Path path, const wire::PartChecksum& seal)
    : path_(std::move(path)), file_(files.open(path_)) {
  if (!file_) throw CorruptCheckpoint(path_, "is missing");
  if (const std::uint64_t size = file_->size(); size != seal.bytes || seal.index_offset > size) {
    throw CorruptCheckpoint(
        path_, fmt::format("{}: it has {} bytes where {} were written",
                           size < seal.bytes ? "is cut off" : "has grown", size, seal.bytes));
  }
  wire::Bytes index(seal.bytes - seal.index_offset);
  file_->read(seal.index_offset, index);
  if (checksum_of(index) != seal.index_checksum)
    throw CorruptCheckpoint(path_, "has an index that does not match its checksum");
  blocks_ = decode_index(index, path_);
  for (const BlockInfo& block : blocks_) {
    if (block.bytes > std::min(BlockInfo::kMostBytes, seal.index_offset) ||
        block.offset > seal.index_offset - block.bytes) {
      throw CorruptCheckpoint(path_, "has a block outside of it");
    }
  }
  std::ranges::sort(blocks_, {}, [](const BlockInfo& block) {
    return std::tie(block.variable, block.array, block.first);
  });
  known_ = std::vector<KnownKeys>(blocks_.size());
}

std::span<const BlockInfo> PartReader::blocks_of(std::uint32_t variable,
                                                 std::uint32_t array) const {
  return std::ranges::equal_range(blocks_, std::pair(variable, array), {}, array_of);
}

void PartReader::verify() const {
  wire::Bytes buffer;
  for (const BlockInfo& block : blocks_) read(block, buffer);
}

void PartReader::check_against(std::span<const store::VariableSpec* const> specs) const {
  for (const BlockInfo& block : blocks_) {
    if (block.variable >= specs.size() || !fits(block, *specs[block.variable]))
      throw CorruptCheckpoint(path_, "has a block that fits no variable");
  }
}

std::span<const std::byte> PartReader::read(const BlockInfo& block, wire::Bytes& buffer) const {
  buffer.resize(block.bytes);
  file_->read(block.offset, buffer);
  if (checksum_of(buffer) == block.checksum) return buffer;
  throw CorruptCheckpoint(
      path_, fmt::format("does not match its checksum in the {} bytes from {} on", block.bytes,
                         block.offset));
}

std::span<const float> PartReader::elements(const BlockInfo& block, wire::Bytes& buffer) const {
  return {reinterpret_cast<const float*>(read(block, buffer).data()), block.count};
}

TableEntries PartReader::entries(const BlockInfo& block, wire::Bytes& buffer) const {
  const std::span<const std::byte> bytes = read(block, buffer);
  const auto* const keys = reinterpret_cast<const store::Key*>(bytes.data());
  return {{keys, block.count},
          {reinterpret_cast<const std::uint32_t*>(keys + block.count), block.count},
          bytes.subspan(block.count * BlockInfo::kEntryHead)};
}

std::span<const store::Key> PartReader::keys_of(const BlockInfo& block) const {
  KnownKeys& known = known_[static_cast<std::size_t>(&block - blocks_.data())];
  const std::scoped_lock lock(known.mutex);
  if (known.keys.empty()) {
    wire::Bytes buffer;
    const std::span<const store::Key> keys = entries(block, buffer).keys;
    known.keys.assign(keys.begin(), keys.end());
  }
  return known.keys;
}

std::optional<PartReader::Place> PartReader::find(std::uint32_t variable, std::uint32_t array,
                                                  store::Key key) const {
  const std::span<const BlockInfo> all = blocks_of(variable, array);
  const auto block = std::ranges::lower_bound(all, key, {}, &BlockInfo::last);
  if (block == all.end() || block->first > key) return std::nullopt;
  const std::span<const store::Key> keys = keys_of(*block);
  const auto found = std::ranges::lower_bound(keys, key);
  if (found == keys.end() || *found != key) return std::nullopt;
  return Place{&*block, static_cast<std::size_t>(found - keys.begin())};
}

void PartReader::prepare_to_find(std::uint32_t variable) const {
  for (const std::uint32_t array : {BlockInfo::kRows, BlockInfo::erasures_of(BlockInfo::kRows)}) {
    for (const BlockInfo& block : blocks_of(variable, array)) static_cast<void>(keys_of(block));
  }
}

std::uint32_t PartReader::age_at(Place place) const {
  std::uint32_t age = 0;
  file_->read(
      place.block->offset + place.block->count * sizeof(store::Key) + place.index * sizeof age,
      std::as_writable_bytes(std::span(&age, 1)));
  return age;
}

void PartReader::read_row_at(Place place, std::span<float> into) const {
  const BlockInfo& block = *place.block;
  const std::uint64_t row_bytes = block.bytes / block.count - BlockInfo::kEntryHead;
  file_->read(block.offset + block.count * BlockInfo::kEntryHead + place.index * row_bytes,
              std::as_writable_bytes(into));
}

}  // namespace shardwell::checkpoint
