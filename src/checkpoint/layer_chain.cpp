#include "checkpoint/layer_chain.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "checkpoint/folder.h"
#include "shardwell/error.h"

namespace shardwell::checkpoint {

LayerChain::LayerChain(const Path& folder, std::uint64_t token, std::size_t ps)
    : folder_(folder / chain_name(token, ps)),
      name_stem_(fmt::format("{}{}-{:016x}-", kLayerPrefix, ps, token)) {}

std::string LayerChain::next_name() { return name_stem_ + std::to_string(++files_made_); }

void LayerChain::add(FileSystem& files, std::span<const Table> tables) try {
  if (layers_.empty()) {
    if (std::ranges::any_of(tables, [](const Table& table) { return !table.image.is_complete; }))
      throw Error(ErrorCategory::storage, "the rows that it builds on are damaged");
    remove_unused_files(files);
  }
  wire::LayerInfo layer{next_name()};
  PartWriter writer(files, folder_ / layer.file);
  for (const auto& [name, image] : tables) {
    writer.write(static_cast<std::uint32_t>(layer.tables.size()), image);
    layer.tables.push_back(
        {name, image.is_complete, image.keeps_ages ? image.now : 0, image.evict_after});
  }
  layer.seal = writer.finish();
  layers_.push_back(std::move(layer));
} catch (...) {
  clear();
  remove_unused_files(files);  // They may be what fills the disk.
  throw;
}

std::vector<wire::LayerInfo> LayerChain::link_into(FileSystem& files, const Path& draft) try {
  PartReader(files, folder_ / layers_.back().file, layers_.back().seal).verify();
  drop_hidden_layers();
  remove_unused_files(files);
  for (const wire::LayerInfo& layer : layers_) files.link(folder_ / layer.file, draft / layer.file);
  return layers_;
} catch (...) {
  clear();
  throw;
}

// A layer is hidden once each of its tables is complete in a newer one.
void LayerChain::drop_hidden_layers() {
  std::set<std::string> complete;
  const auto is_hidden = [&](const wire::LayerTable& table) {
    return complete.contains(table.name);
  };
  auto layer = layers_.rbegin();
  for (; layer != layers_.rend() && !std::ranges::all_of(layer->tables, is_hidden); ++layer) {
    for (const wire::LayerTable& table : layer->tables) {
      if (table.is_complete) complete.insert(table.name);
    }
  }
  layers_.erase(layers_.begin(), layer.base());
  if (merge_ &&
      std::ranges::count(layers_, merge_->inputs().front().info.file, &wire::LayerInfo::file) == 0)
    merge_.reset();
}

// A layer is merged with all newer ones when they have three times its bytes, so a row is rewritten
// about once for each fourfold growth. The oldest goes when they match it, which keeps a chain
// under about twice the size of its tables.
std::span<const wire::LayerInfo> LayerChain::layers_to_merge() const {
  constexpr std::uint64_t kGrowth = 3;
  std::span<const wire::LayerInfo> chosen;
  std::uint64_t newer = 0;
  for (std::size_t i = layers_.size(); i-- > 0; newer += layers_[i].seal.bytes) {
    if (newer >= (i == 0 ? 1 : kGrowth) * layers_[i].seal.bytes)
      chosen = std::span(layers_).subspan(i);
  }
  return chosen;
}

bool LayerChain::merge(FileSystem& files, std::uint64_t slice_bytes) try {
  if (!merge_) {
    const std::span<const wire::LayerInfo> inputs = layers_to_merge();
    if (inputs.empty()) return false;
    merge_.emplace(files, folder_, inputs, next_name());
  }
  if (merge_->advance(files, slice_bytes)) return true;

  const auto first =
      std::ranges::find(layers_, merge_->inputs().front().info.file, &wire::LayerInfo::file);
  *first = merge_->output();
  layers_.erase(first + 1, first + std::ssize(merge_->inputs()));
  merge_.reset();
  remove_unused_files(files);
  return true;
} catch (const CorruptCheckpoint&) {
  clear();
  throw;
} catch (...) {
  merge_.reset();
  remove_unused_files(files);
  throw;
}

void LayerChain::clear() {
  merge_.reset();
  layers_.clear();
}

void LayerChain::remove_unused_files(FileSystem& files) const {
  for (const std::string& name : files.list(folder_)) {
    // NFS keeps a removed file under another name while it is open.
    if (name.starts_with(kLayerPrefix) && !(merge_ && merge_->output().file == name) &&
        std::ranges::count(layers_, name, &wire::LayerInfo::file) == 0)
      files.remove(folder_ / name);
  }
}

}  // namespace shardwell::checkpoint
