#include "runtime/standing/worker_membership.h"

#include <set>

namespace shardwell::runtime {

void WorkerMembership::admit(const wire::JoinRequest& join, wire::JoinToken& pass) {
  std::set<std::uint32_t> taken;
  for (const auto& [worker, elastic_worker] : present_) {
    if (elastic_worker.place) taken.insert(*elastic_worker.place);
  }
  if (!join.is_evaluator) {
    std::uint32_t place = join.place && !taken.contains(*join.place) ? *join.place : 0;
    while (!taken.insert(place).second) ++place;
    pass.place = place;
  }
  pass.worker = next_++;
  pass.workers =
      std::max({1U, join.settings.expected_workers, taken.empty() ? 0 : *taken.rbegin() + 1});
  // It goes into logs and onto terminals.
  for (const char letter : join.host.substr(0, 255))
    pass.host += letter > ' ' && letter <= '~' ? letter : '?';
  present_[pass.worker] = {pass.place, pass.host};
}

void WorkerMembership::remove_departed(const server::Coordinator& coordinator) {
  std::erase_if(present_,
                [&](const auto& elastic_worker) { return !coordinator.has(elastic_worker.first); });
}

std::vector<wire::WorkerStatus> WorkerMembership::present() const {
  std::vector<wire::WorkerStatus> all;
  all.reserve(present_.size());
  for (const auto& [worker, elastic_worker] : present_) all.push_back(elastic_worker);
  return all;
}

}  // namespace shardwell::runtime
