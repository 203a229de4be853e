#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "shardwell/export.h"
#include "shardwell/handle.h"

namespace shardwell {

/// The numbers [begin, end) of a work queue. They stand for what the program likes: samples,
/// batches, files.
struct Work {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const noexcept { return end - begin; }
  friend bool operator==(const Work&, const Work&) = default;
};

/// Hands out the numbers from 0 up, so that each is done once, whichever workers come and go.
///
/// Work is done when a step that names it in `Step::complete` is committed. What a worker holds
/// when it leaves or dies goes to another. A checkpoint knows just the work of its steps as done.
/// Copies refer to the same queue.
class SHARDWELL_API WorkQueue {
 public:
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Takes up to `most` of the lowest numbers below `end` that are neither done nor held.
  ///
  /// Returns nothing once all below `end` are done and their steps applied. While other workers
  /// hold the last of them it waits, and then sits out until it gets work or commits. A worker that
  /// holds work never waits, and gets nothing.
  [[nodiscard]] std::optional<Work> take(std::uint64_t end, std::uint64_t most = 1) const;

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL WorkQueue(std::shared_ptr<runtime::RankRuntime> node, std::string name);

  std::shared_ptr<runtime::RankRuntime> node_;
  std::string name_;
};

}  // namespace shardwell
