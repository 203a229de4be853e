#pragma once

#include <memory>

#include "shardwell/export.h"

namespace shardwell {

namespace runtime {
class RankRuntime;
struct ApiAccess;
}  // namespace runtime
namespace client {
class Operation;
}

/// A transfer that goes on while the caller computes. It borrows the caller's buffer until it is
/// done, so destroying or overwriting a handle waits for it.
class [[nodiscard]] SHARDWELL_API Handle {
 public:
  /// A handle that is already done.
  Handle() = default;
  Handle(Handle&& other) noexcept = default;
  Handle& operator=(Handle&& other) noexcept;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  /// Blocks until the transfer is done. Throws if the job has failed.
  void wait();

  /// Whether `wait` would return at once. Throws if the job has failed.
  [[nodiscard]] bool done();

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Handle(std::shared_ptr<runtime::RankRuntime> node,
                            std::shared_ptr<client::Operation> operation);
  SHARDWELL_INTERNAL void release() noexcept;

  std::shared_ptr<runtime::RankRuntime> node_;
  std::shared_ptr<client::Operation> operation_;
};

}  // namespace shardwell
