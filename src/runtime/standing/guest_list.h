#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "server/coordinator.h"
#include "wire/calls.h"

namespace shardwell::runtime {

/// Who is in a job on standing servers, and who has been. Lives on ps 0.
class GuestList {
 public:
  /// Fills in the pass's worker, host, place and count.
  void admit(const wire::Enlist& enlist, wire::Pass& pass);
  void strike_off_those_gone(const server::Coordinator& coordinator);

  [[nodiscard]] std::vector<wire::WorkerStatus> present() const;

 private:
  std::map<wire::WorkerIndex, wire::WorkerStatus> present_;
  wire::WorkerIndex next_ = 0;
};

}  // namespace shardwell::runtime
