#include "shardwell/handle.h"

#include <exception>
#include <utility>

#include "runtime/engine/rank_runtime.h"

namespace shardwell {

using runtime::RankRuntime;

Handle::Handle(std::shared_ptr<RankRuntime> node, std::shared_ptr<client::Operation> operation)
    : node_(std::move(node)), operation_(std::move(operation)) {}

Handle& Handle::operator=(Handle&& other) noexcept {
  if (this != &other) {
    release();
    operation_ = std::move(other.operation_);  // First: it may hold memory of the node's.
    node_ = std::move(other.node_);
  }
  return *this;
}

Handle::~Handle() { release(); }

void Handle::wait() {
  if (!operation_) return;
  RankRuntime::ApiCall(*node_).wait(*operation_);
  operation_.reset();
}

bool Handle::done() {
  if (operation_ && RankRuntime::ApiCall(*node_).test(*operation_)) operation_.reset();
  return !operation_;
}

void Handle::release() noexcept {
  if (!operation_) return;
  try {
    const RankRuntime::ApiCall call(*node_);
    // An exception should not wait here for other workers to end their step.
    if (std::uncaught_exceptions() == 0 || !call->cancel(*operation_)) call.wait(*operation_);
  } catch (const Error& /*job_ended*/) {  // NOLINT(bugprone-empty-catch): the next call throws it.
  }
}

}  // namespace shardwell
