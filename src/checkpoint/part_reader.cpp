#include "checkpoint/part_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "store/optimizers.h"

namespace shardwell::checkpoint {
namespace {

constexpr std::size_t kEntryHead = sizeof(store::Key) + sizeof(std::uint32_t);

bool fits(const BlockInfo& block, const store::VariableSpec& spec) {
  if (block.count == 0 || block.count > BlockInfo::kMostBytes || block.first > block.last)
    return false;
  if (!spec.is_table) {
    return block.array <= kernels::kMaxSlots && block.last < spec.size() &&
           block.count == block.last - block.first + 1 &&
           block.bytes == block.count * sizeof(float);
  }
  const std::size_t words =
      block.array == BlockInfo::kRows
          ? spec.size() + store::first_row_state(spec.config, spec.size()).size()
          : 1;
  return block.array <= BlockInfo::kOccurrences &&
         block.bytes == block.count * (kEntryHead + words * sizeof(float));
}

}  // namespace

CheckpointPartReader::CheckpointPartReader(FileSystem& files, Path path,
                                           const wire::PartChecksum& seal)
    : path_(std::move(path)), file_(files.open(path_)) {
  if (!file_) throw CorruptCheckpoint(path_, "is missing");
  if (const std::uint64_t size = file_->size(); size != seal.bytes || seal.index_offset > size) {
    throw CorruptCheckpoint(
        path_, fmt::format("{}: it has {} bytes where {} were written",
                           size < seal.bytes ? "is cut off" : "has grown", size, seal.bytes));
  }
  buffer_.resize(seal.bytes - seal.index_offset);
  file_->read(seal.index_offset, buffer_);
  if (checksum_of(buffer_) != seal.index_checksum)
    throw CorruptCheckpoint(path_, "has an index that does not match its checksum");
  blocks_ = decode_index(buffer_, path_);
  for (const BlockInfo& block : blocks_) {
    if (block.bytes > std::min(BlockInfo::kMostBytes, seal.index_offset) ||
        block.offset > seal.index_offset - block.bytes) {
      throw CorruptCheckpoint(path_, "has a block outside of it");
    }
  }
}

void CheckpointPartReader::verify() {
  for (const BlockInfo& block : blocks_) read(block);
}

void CheckpointPartReader::check_against(const Manifest& manifest) const {
  for (const BlockInfo& block : blocks_) {
    if (block.variable < manifest.variables.size() &&
        fits(block, manifest.variables[block.variable].spec))
      continue;
    throw CorruptCheckpoint(path_, "has a block that fits no variable");
  }
}

std::span<const std::byte> CheckpointPartReader::read(const BlockInfo& block) {
  buffer_.resize(block.bytes);
  file_->read(block.offset, buffer_);
  if (checksum_of(buffer_) == block.checksum) return buffer_;
  throw CorruptCheckpoint(
      path_, fmt::format("does not match its checksum in the {} bytes from {} on", block.bytes,
                         block.offset));
}

std::span<const float> CheckpointPartReader::elements(const BlockInfo& block) {
  return {reinterpret_cast<const float*>(read(block).data()), block.count};
}

TableEntries CheckpointPartReader::entries(const BlockInfo& block) {
  const std::span<const std::byte> bytes = read(block);
  const auto* const keys = reinterpret_cast<const store::Key*>(bytes.data());
  return {{keys, block.count},
          {reinterpret_cast<const std::uint32_t*>(keys + block.count), block.count},
          bytes.subspan(block.count * kEntryHead)};
}

}  // namespace shardwell::checkpoint
