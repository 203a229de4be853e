#include "shardwell/handle.h"

#include <exception>
#include <utility>

#include "runtime/node.h"

namespace shardwell {

using runtime::Node;

Handle::Handle(std::shared_ptr<Node> node, std::shared_ptr<client::Operation> operation)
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
  Node::Call(*node_).wait(*operation_);
  operation_.reset();
}

bool Handle::done() {
  if (operation_ && Node::Call(*node_).test(*operation_)) operation_.reset();
  return !operation_;
}

void Handle::release() noexcept {
  if (!operation_) return;
  try {
    const Node::Call call(*node_);
    // An exception should not wait here for other workers to end their step.
    if (std::uncaught_exceptions() == 0 || !call->cancel(*operation_)) call.wait(*operation_);
  } catch (const Error& /*job_ended*/) {  // NOLINT(bugprone-empty-catch): the next call throws it.
  }
}

}  // namespace shardwell
