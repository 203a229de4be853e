#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/file_system.h"
#include "tests/support/random.h"

namespace shardwell::test {

/// A file system in memory that can fail, and that knows what would survive a power cut.
class MemoryFiles final : public checkpoint::FileSystem {
 public:
  /// `folder` exists from the start.
  explicit MemoryFiles(const checkpoint::Path& folder);

  [[nodiscard]] std::unique_ptr<WritableFile> create(const checkpoint::Path& path) override;
  [[nodiscard]] std::unique_ptr<ReadableFile> open(const checkpoint::Path& path) override;
  [[nodiscard]] std::vector<std::string> list(const checkpoint::Path& folder) override;
  void rename(const checkpoint::Path& from, const checkpoint::Path& to) override;
  void link(const checkpoint::Path& from, const checkpoint::Path& to) override;
  void sync_folder(const checkpoint::Path& folder) override;
  void remove(const checkpoint::Path& path) override;

  /// Each file and folder keeps or loses, by chance, what has not been synced.
  void cut_power(Random& random);
  void flip_a_bit(const checkpoint::Path& path, Random& random);

  /// Comes before each call, and may throw.
  std::function<void()> before_call = [] {};
  /// Whether the next append silently stores a wrong bit.
  bool garbles = false;

 private:
  struct Node;
  class Writer;
  class Reader;
  using Entries = std::map<std::string, std::shared_ptr<Node>>;

  struct Node {
    std::vector<std::byte> bytes;
    bool is_finished = false;
    Entries entries;
    Entries synced_entries;
  };

  [[nodiscard]] std::shared_ptr<Node> find(const checkpoint::Path& path, bool makes = false);

  std::shared_ptr<Node> root_ = std::make_shared<Node>();
};

}  // namespace shardwell::test
