#pragma once

#include <memory>
#include <utility>

#include "client/variable.h"
#include "runtime/engine/rank_runtime.h"
#include "shardwell/worker.h"

namespace shardwell::runtime {

/// The one friend of the public classes, through which the runtime constructs and inspects them.
struct ApiAccess {
  template <class T, class... Arguments>
  [[nodiscard]] static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }

  [[nodiscard]] static const std::shared_ptr<RankRuntime>& node(const Worker& worker) {
    return worker.node_;
  }

  /// Throws a usage error unless the tensor or table belongs to the job of `node`.
  template <class T>
  [[nodiscard]] static client::DeclaredVariable& variable(const T& handle,
                                                          const RankRuntime& node) {
    if (handle.node_.get() != &node) {
      throw Error(ErrorCategory::usage, "the variable \"" + handle.name() + "\" is of another job");
    }
    return *handle.variable_;
  }
};

}  // namespace shardwell::runtime
