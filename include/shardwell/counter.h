#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "shardwell/export.h"
#include "shardwell/handle.h"

namespace shardwell {

/// A 64-bit integer that all workers share by name. It starts at 0 and changes at once, outside
/// of steps. Copies refer to the same counter.
class SHARDWELL_API Counter {
 public:
  /// Adds `amount` and returns the value from before, as one atomic action. Wraps on overflow.
  std::int64_t fetch_add(std::int64_t amount = 1) const;  // NOLINT(*-use-nodiscard)

  [[nodiscard]] std::int64_t value() const { return fetch_add(0); }

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Counter(std::shared_ptr<runtime::RankRuntime> node, std::string name);

  std::shared_ptr<runtime::RankRuntime> node_;
  std::string name_;
};

}  // namespace shardwell
