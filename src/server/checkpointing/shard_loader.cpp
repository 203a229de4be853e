#include "server/checkpointing/shard_loader.h"

#include <algorithm>

#include "checkpoint/part_reader.h"
#include "store/overloaded.h"

namespace shardwell::server {
namespace {

using checkpoint::BlockInfo;

template <class Shard>
void load_elements(checkpoint::CheckpointPartReader& part, const BlockInfo& block, Shard& shard) {
  const std::uint64_t begin = std::max(block.first, shard.layout().range().begin);
  const std::uint64_t end = std::min(block.last + 1, shard.layout().range().end);
  if (begin < end)
    shard.restore(block.array, begin,
                  part.elements(block).subspan(begin - block.first, end - begin));
}

void load_entries(checkpoint::CheckpointPartReader& part, const BlockInfo& block,
                  store::KeyRange own, store::TableShard& shard) {
  if (block.last < own.first || block.first > own.last) return;
  const auto [keys, ages, values] = part.entries(block);
  const std::size_t width = values.size() / keys.size();
  const store::ElementRange range = own.within(keys);
  for (std::size_t i = range.begin; i < range.end; ++i) {
    const std::byte* const value = &values[i * width];
    if (block.array == BlockInfo::kRows) {
      shard.restore_row(keys[i], ages[i], reinterpret_cast<const float*>(value));
    } else {
      shard.restore_occurrences(keys[i], ages[i], *reinterpret_cast<const std::uint32_t*>(value));
    }
  }
}

}  // namespace

void load_shards(checkpoint::FileSystem& files, const checkpoint::Path& path, store::KeyRange keys,
                 ServedVariables& variables) {
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
  for (std::size_t number = 0; number < manifest.parts.size(); ++number) {
    checkpoint::CheckpointPartReader part(files, checkpoint::part_path(path, number),
                                          manifest.parts[number]);
    part.check_against(manifest);
    for (const BlockInfo& block : part.blocks()) {
      std::visit(store::Overloaded{
                     [&](store::TableShard& shard) { load_entries(part, block, keys, shard); },
                     [&](auto& shard) { load_elements(part, block, shard); }},
                 variables.at(block.variable).shard);
    }
  }
}

}  // namespace shardwell::server
