#include "shardwell/tensor.h"

#include <utility>

#include "runtime/access.h"
#include "runtime/node.h"

namespace shardwell {

using runtime::Node;

Tensor::Tensor(std::shared_ptr<Node> node, client::DenseVariable* variable)
    : node_(std::move(node)), variable_(variable) {}

const std::string& Tensor::name() const noexcept { return variable_->name; }
const Shape& Tensor::shape() const noexcept { return variable_->shape; }
std::size_t Tensor::size() const noexcept { return variable_->size; }

void Tensor::pull(Buffer<float> values) const {
  const Node::Call call(*node_);
  call.wait(*call->pull(*variable_, values.span()));
}

Handle Tensor::pull_async(Buffer<float> values) const {
  const Node::Call call(*node_);
  return runtime::Access::make<Handle>(node_, call->pull(*variable_, values.span()));
}

}  // namespace shardwell
