#include "server/checkpointing/shard_loader.h"

#include "checkpoint/stored_shards.h"
#include "store/overloaded.h"

namespace shardwell::server {
namespace {

using checkpoint::BlockInfo;

template <class Shard>
void load_elements(const checkpoint::StoredShards& stored, std::uint32_t variable, Shard& shard) {
  for (std::uint32_t array = 0; array <= kernels::kMaxSlots; ++array) {
    stored.read_elements(variable, array, shard.layout().range(),
                         [&](std::uint64_t first, std::span<const float> elements) {
                           shard.restore(array, first, elements);
                         });
  }
}

void load_entries(const checkpoint::LayeredTable& table, store::KeyRange own,
                  store::TableShard& shard) {
  using Cursor = checkpoint::LayeredTable::Cursor;
  for (Cursor rows(table, BlockInfo::kRows, own); const auto row = rows.next();)
    shard.restore_row(row->key, row->age, reinterpret_cast<const float*>(row->value.data()));
  for (Cursor counts(table, BlockInfo::kOccurrences, own); const auto count = counts.next();) {
    shard.restore_occurrences(count->key, count->age,
                              *reinterpret_cast<const std::uint32_t*>(count->value.data()));
  }
}

}  // namespace

void load_shards(checkpoint::FileSystem& files, const checkpoint::Path& path, store::KeyRange keys,
                 ServedVariables& variables) {
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
  for (std::size_t ps = 0; ps < manifest.parts.size(); ++ps) {
    const checkpoint::StoredShards stored(files, path, manifest, ps);
    for (std::uint32_t variable = 0; variable < manifest.variables.size(); ++variable) {
      const std::string& name = manifest.variables[variable].spec.name;
      std::visit(store::Overloaded{[&](store::TableShard& shard) {
                                     load_entries(stored.table(name), keys, shard);
                                   },
                                   [&](auto& shard) { load_elements(stored, variable, shard); }},
                 variables.at(variable).shard);
    }
  }
}

}  // namespace shardwell::server
