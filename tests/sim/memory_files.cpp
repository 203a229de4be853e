#include "tests/sim/memory_files.h"

#include <algorithm>
#include <utility>

#include "shardwell/error.h"

namespace shardwell::test {

using checkpoint::Path;

class MemoryFiles::Writer final : public WritableFile {
 public:
  Writer(MemoryFiles& files, std::shared_ptr<Node> node) : files_(files), node_(std::move(node)) {}

  void append(std::span<const std::byte> bytes) override {
    files_.before_call();
    node_->bytes.insert(node_->bytes.end(), bytes.begin(), bytes.end());
    if (!bytes.empty() && std::exchange(files_.garbles, false)) node_->bytes.back() ^= std::byte{1};
  }

  void sync() override { files_.before_call(); }

  void finish() override {
    files_.before_call();
    node_->is_finished = true;
  }

 private:
  MemoryFiles& files_;
  std::shared_ptr<Node> node_;
};

class MemoryFiles::Reader final : public ReadableFile {
 public:
  Reader(MemoryFiles& files, std::shared_ptr<Node> node) : files_(files), node_(std::move(node)) {}

  [[nodiscard]] std::uint64_t size() const override { return node_->bytes.size(); }

  void read(std::uint64_t offset, std::span<std::byte> into) const override {
    files_.before_call();
    if (offset + into.size() > size())
      throw Error(ErrorCategory::storage, "a read runs past the end");
    std::ranges::copy(std::span(node_->bytes).subspan(offset, into.size()), into.begin());
  }

 private:
  MemoryFiles& files_;
  std::shared_ptr<Node> node_;
};

MemoryFiles::MemoryFiles(const Path& folder) {
  static_cast<void>(find(folder, true));
  for (Node* node = root_.get(); !node->entries.empty(); node = node->entries.begin()->second.get())
    node->synced_entries = node->entries;
}

std::shared_ptr<MemoryFiles::Node> MemoryFiles::find(const Path& path, bool makes) {
  std::shared_ptr<Node> node = root_;
  for (const Path& name : path) {
    if (!node->entries.contains(name)) {
      if (!makes) return nullptr;
      node->entries.emplace(name, std::make_shared<Node>());
    }
    node = node->entries.at(name);
  }
  return node;
}

std::unique_ptr<checkpoint::FileSystem::WritableFile> MemoryFiles::create(const Path& path) {
  before_call();
  return std::make_unique<Writer>(*this, find(path, true));
}

std::unique_ptr<checkpoint::FileSystem::ReadableFile> MemoryFiles::open(const Path& path) {
  before_call();
  const auto node = find(path);
  return node ? std::make_unique<Reader>(*this, node) : nullptr;
}

std::vector<std::string> MemoryFiles::list(const Path& folder) {
  before_call();
  std::vector<std::string> names;
  if (const auto node = find(folder)) {
    for (const auto& [name, child] : node->entries) names.push_back(name);
  }
  return names;
}

void MemoryFiles::rename(const Path& from, const Path& to) {
  before_call();
  if (!find(from) || find(to))
    throw Error(ErrorCategory::storage, "cannot rename " + from.string());
  find(to.parent_path())->entries.emplace(to.filename(), find(from));
  find(from.parent_path())->entries.erase(from.filename());
}

void MemoryFiles::link(const Path& from, const Path& to) {
  before_call();
  if (!find(from) || find(to) || !find(to.parent_path()))
    throw Error(ErrorCategory::storage, "cannot link " + from.string());
  find(to.parent_path())->entries.emplace(to.filename(), find(from));
}

void MemoryFiles::sync_folder(const Path& folder) {
  before_call();
  const auto node = find(folder);
  node->synced_entries = node->entries;
}

void MemoryFiles::remove(const Path& path) {
  before_call();
  if (const auto node = find(path)) node->entries.clear();
  before_call();
  find(path.parent_path())->entries.erase(path.filename());
}

void MemoryFiles::cut_power(Random& random) {
  for (std::vector<Node*> nodes{root_.get()}; !nodes.empty();) {
    Node& node = *nodes.back();
    nodes.pop_back();
    if (!node.is_finished) node.bytes.resize(random.below(node.bytes.size() + 1));
    if (random.one_in(2)) node.entries = node.synced_entries;
    node.synced_entries = node.entries;
    for (const auto& [name, child] : node.entries) nodes.push_back(child.get());
  }
}

void MemoryFiles::flip_a_bit(const Path& path, Random& random) {
  std::vector<std::byte>& bytes = find(path)->bytes;
  bytes[random.below(bytes.size())] ^= std::byte{1} << random.below(8);
}

}  // namespace shardwell::test
