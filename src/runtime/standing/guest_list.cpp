#include "runtime/standing/guest_list.h"

#include <set>

namespace shardwell::runtime {

void GuestList::admit(const wire::Enlist& enlist, wire::Pass& pass) {
  std::set<std::uint32_t> taken;
  for (const auto& [worker, guest] : present_) {
    if (guest.place) taken.insert(*guest.place);
  }
  if (!enlist.is_evaluator) {
    std::uint32_t place = enlist.place && !taken.contains(*enlist.place) ? *enlist.place : 0;
    while (!taken.insert(place).second) ++place;
    pass.place = place;
  }
  pass.worker = next_++;
  pass.workers =
      std::max({1U, enlist.settings.expected_workers, taken.empty() ? 0 : *taken.rbegin() + 1});
  // It goes into logs and onto terminals.
  for (const char letter : enlist.host.substr(0, 255))
    pass.host += letter > ' ' && letter <= '~' ? letter : '?';
  present_[pass.worker] = {pass.place, pass.host};
}

void GuestList::strike_off_those_gone(const server::Coordinator& coordinator) {
  std::erase_if(present_, [&](const auto& guest) { return !coordinator.has(guest.first); });
}

std::vector<wire::WorkerStatus> GuestList::present() const {
  std::vector<wire::WorkerStatus> all;
  all.reserve(present_.size());
  for (const auto& [worker, guest] : present_) all.push_back(guest);
  return all;
}

}  // namespace shardwell::runtime
