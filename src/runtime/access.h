#pragma once

#include <memory>
#include <utility>

#include "client/variable.h"
#include "runtime/node.h"
#include "shardwell/worker.h"

namespace shardwell::runtime {

/// The one friend of the public classes: it makes them, and looks inside them.
struct Access {
  template <class T, class... Arguments>
  [[nodiscard]] static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }

  /// Throws a usage error unless the tensor belongs to the job of `node`.
  [[nodiscard]] static client::DenseVariable& variable(const Tensor& tensor, const Node& node) {
    if (tensor.node_.get() != &node) {
      throw Error(ErrorCategory::usage, "the tensor \"" + tensor.name() + "\" is of another job");
    }
    return *tensor.variable_;
  }
};

}  // namespace shardwell::runtime
