#include "checkpoint/part_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "store/optimizers.h"

namespace shardwell::checkpoint {
namespace {

constexpr std::size_t kEntryHead = sizeof(store::Key) + sizeof(std::uint32_t);

bool fits(const Block& block, const store::VariableSpec& spec) {
  if (block.count == 0 || block.count > Block::kMostBytes || block.first > block.last) return false;
  if (!spec.is_table) {
    return block.array <= kernels::kMaxSlots && block.last < spec.size() &&
           block.count == block.last - block.first + 1 &&
           block.bytes == block.count * sizeof(float);
  }
  const std::size_t words =
      block.array == Block::kRows
          ? spec.size() + store::first_row_state(spec.tuning, spec.size()).size()
          : 1;
  return block.array <= Block::kSightings &&
         block.bytes == block.count * (kEntryHead + words * sizeof(float));
}

}  // namespace

PartReader::PartReader(Files& files, Path path, const wire::PartSeal& seal)
    : path_(std::move(path)), file_(files.open(path_)) {
  if (!file_) throw Damage(path_, "is missing");
  if (const std::uint64_t size = file_->size(); size != seal.bytes || seal.index_offset > size) {
    throw Damage(path_,
                 fmt::format("{}: it has {} bytes where {} were written",
                             size < seal.bytes ? "is cut off" : "has grown", size, seal.bytes));
  }
  buffer_.resize(seal.bytes - seal.index_offset);
  file_->read(seal.index_offset, buffer_);
  if (checksum_of(buffer_) != seal.index_checksum)
    throw Damage(path_, "has an index that does not match its checksum");
  blocks_ = decode_index(buffer_, path_);
  for (const Block& block : blocks_) {
    if (block.bytes > std::min(Block::kMostBytes, seal.index_offset) ||
        block.offset > seal.index_offset - block.bytes) {
      throw Damage(path_, "has a block outside of it");
    }
  }
}

void PartReader::verify() {
  for (const Block& block : blocks_) read(block);
}

void PartReader::check_against(const Manifest& manifest) const {
  for (const Block& block : blocks_) {
    if (block.variable < manifest.variables.size() &&
        fits(block, manifest.variables[block.variable].spec))
      continue;
    throw Damage(path_, "has a block that fits no variable");
  }
}

std::span<const std::byte> PartReader::read(const Block& block) {
  buffer_.resize(block.bytes);
  file_->read(block.offset, buffer_);
  if (checksum_of(buffer_) == block.checksum) return buffer_;
  throw Damage(path_, fmt::format("does not match its checksum in the {} bytes from {} on",
                                  block.bytes, block.offset));
}

std::span<const float> PartReader::elements(const Block& block) {
  return {reinterpret_cast<const float*>(read(block).data()), block.count};
}

Entries PartReader::entries(const Block& block) {
  const std::span<const std::byte> bytes = read(block);
  const auto* const keys = reinterpret_cast<const store::Key*>(bytes.data());
  return {{keys, block.count},
          {reinterpret_cast<const std::uint32_t*>(keys + block.count), block.count},
          bytes.subspan(block.count * kEntryHead)};
}

}  // namespace shardwell::checkpoint
