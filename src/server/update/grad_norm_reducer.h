#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "server/coordinator/variable_registry.h"

namespace shardwell::server {

/// Sums the ps ranks' partial norms into a step's global gradient norm. It runs on ps 0.
class GradNormReducer {
 public:
  GradNormReducer(const VariableRegistry& registry, std::size_t ps_count)
      : registry_(registry), ps_count_(ps_count) {}

  /// Returns the step's norm once every ps has sent its part.
  [[nodiscard]] std::optional<wire::GlobalNorm> receive(wire::PsIndex ps,
                                                        wire::PartialNorms measured);

 private:
  const VariableRegistry& registry_;
  std::size_t ps_count_;
  std::map<std::uint64_t, std::map<wire::PsIndex, wire::PartialNorms>> measured_;  // By step.
};

}  // namespace shardwell::server
