#pragma once

#include <map>
#include <vector>

#include "server/coordinator/coordinator.h"
#include "wire/server_calls.h"

namespace shardwell::runtime {

/// The current workers of a job on standing servers, and their indexes. It runs on ps 0.
class WorkerMembership {
 public:
  /// Fills in the token's worker, host, place and count.
  void admit(const wire::JoinRequest& join, wire::JoinToken& pass);
  void remove_departed(const server::Coordinator& coordinator);

  [[nodiscard]] std::vector<wire::WorkerStatus> present() const;

 private:
  std::map<wire::WorkerIndex, wire::WorkerStatus> present_;
  wire::WorkerIndex next_ = 0;
};

}  // namespace shardwell::runtime
