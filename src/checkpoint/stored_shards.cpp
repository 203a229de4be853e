#include "checkpoint/stored_shards.h"

#include <algorithm>
#include <map>

namespace shardwell::checkpoint {
namespace {

/// Format 1 has the tables in the part, which then reads as their one layer.
wire::LayerInfo layer_of_part(const Manifest& manifest) {
  wire::LayerInfo layer;
  for (const StoredVariable& variable : manifest.variables)
    layer.tables.push_back({variable.spec.name, true});
  return layer;
}

}  // namespace

StoredShards::StoredShards(FileSystem& files, const Path& checkpoint, const Manifest& manifest,
                           std::size_t ps, const StoredShards* earlier)
    : part_(std::make_shared<PartReader>(files, part_path(checkpoint, ps), manifest.parts[ps])) {
  std::vector<const store::VariableSpec*> specs;
  std::map<std::string_view, const store::VariableSpec*> tables;
  for (const StoredVariable& variable : manifest.variables) {
    specs.push_back(&variable.spec);
    if (variable.spec.is_table) tables[variable.spec.name] = &variable.spec;
  }
  part_->check_against(specs);
  if (manifest.chains.empty()) {
    layers_.push_back({layer_of_part(manifest), part_});
    return;
  }

  for (const wire::LayerInfo& layer : manifest.chains[ps]) {
    auto file = earlier != nullptr ? earlier->file_of(layer) : nullptr;
    if (!file) file = std::make_shared<PartReader>(files, checkpoint / layer.file, layer.seal);
    specs.clear();
    for (const wire::LayerTable& table : layer.tables) {
      if (!tables.contains(table.name))
        throw CorruptCheckpoint(checkpoint / layer.file, "has a table that is not in the manifest");
      specs.push_back(tables[table.name]);
    }
    file->check_against(specs);
    layers_.push_back({layer, std::move(file)});
  }
  for (const auto& [name, spec] : tables) {
    if (!table(name).is_complete())
      throw CorruptCheckpoint(manifest_path(checkpoint), "lacks a layer of a table");
  }
}

std::shared_ptr<const PartReader> StoredShards::file_of(const wire::LayerInfo& layer) const {
  const auto same = std::ranges::find_if(layers_, [&](const OpenLayer& own) {
    return own.info.file == layer.file && own.info.seal.index_checksum == layer.seal.index_checksum;
  });
  return same == layers_.end() ? nullptr : same->file;
}

void StoredShards::verify() const {
  part_->verify();
  for (const OpenLayer& layer : layers_) {
    if (layer.file != part_) layer.file->verify();
  }
}

void StoredShards::read_elements(std::uint32_t variable, std::uint32_t array,
                                 store::ElementRange range, const ElementVisitor& visit) const {
  wire::Bytes buffer;
  for (const BlockInfo& block : part_->blocks_of(variable, array)) {
    const std::uint64_t begin = std::max(block.first, range.begin);
    const std::uint64_t end = std::min(block.last + 1, range.end);
    if (begin < end)
      visit(begin, part_->elements(block, buffer).subspan(begin - block.first, end - begin));
  }
}

}  // namespace shardwell::checkpoint
