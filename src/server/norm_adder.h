#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "server/registry.h"

namespace shardwell::server {

/// Sums the ps ranks' partial norms into a step's global gradient norm. It runs on ps 0.
class NormAdder {
 public:
  NormAdder(const Registry& registry, std::size_t ps_count)
      : registry_(registry), ps_count_(ps_count) {}

  /// Returns the step's norm once every ps has sent its part.
  [[nodiscard]] std::optional<wire::Norm> receive(wire::PsIndex ps, wire::Measured measured);

 private:
  const Registry& registry_;
  std::size_t ps_count_;
  std::map<std::uint64_t, std::map<wire::PsIndex, wire::Measured>> measured_;  // By step.
};

}  // namespace shardwell::server
