#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "server/coordinator.h"
#include "wire/calls.h"

namespace shardwell::runtime {

/// The current workers of a job on standing servers, and their indexes. It runs on ps 0.
class GuestList {
 public:
  /// Fills in the token's worker, host, place and count.
  void admit(const wire::Enlist& enlist, wire::Pass& pass);
  void strike_off_those_gone(const server::Coordinator& coordinator);

  [[nodiscard]] std::vector<wire::WorkerStatus> present() const;

 private:
  std::map<wire::WorkerIndex, wire::WorkerStatus> present_;
  wire::WorkerIndex next_ = 0;
};

}  // namespace shardwell::runtime
