#include "server/services/work_queues.h"

#include <algorithm>

namespace shardwell::server {
namespace {

bool is_same(const wire::CompletedWork& a, const wire::CompletedWork& b) {
  return a.queue == b.queue && a.work == b.work;
}

}  // namespace

std::optional<Work> WorkQueues::take(wire::WorkerIndex worker, const wire::TakeWork& take) {
  Queue& queue = queues_[take.queue];
  const auto first_of = [&](Work free) {
    return Work{free.begin,
                free.begin + std::min(take.most, std::min(free.end, take.end) - free.begin)};
  };
  Work work;
  if (const auto first = queue.returned.begin();
      first != queue.returned.end() && first->first < take.end) {
    work = first_of({first->first, first->second});
    if (work.end < first->second) queue.returned.emplace(work.end, first->second);
    queue.returned.erase(first);
  } else if (queue.next < take.end) {
    work = first_of({queue.next, take.end});
    queue.next = work.end;
  } else {
    const bool others_have_some = !queue.out.empty() && queue.out.begin()->first < take.end;
    return others_have_some && !holdings_.contains(worker) ? std::nullopt : std::optional(work);
  }
  queue.out.emplace(work.begin, work.end);
  holdings_[worker].push_back({{take.queue, work}});
  return work;
}

bool WorkQueues::holds(wire::WorkerIndex worker,
                       const std::vector<wire::CompletedWork>& completed) const {
  const auto own = holdings_.find(worker);
  if (own == holdings_.end()) return completed.empty();
  return std::ssize(completed) == std::ranges::count_if(own->second, [&](const HeldWork& holding) {
           return !holding.is_done && std::ranges::any_of(completed, [&](const auto& one) {
             return is_same(one, holding.what);
           });
         });
}

void WorkQueues::complete(wire::WorkerIndex worker,
                          const std::vector<wire::CompletedWork>& completed) {
  for (const wire::CompletedWork& one : completed) {
    for (HeldWork& holding : holdings_.at(worker)) holding.is_done |= is_same(one, holding.what);
  }
}

void WorkQueues::settle(wire::WorkerIndex worker) {
  const auto own = holdings_.find(worker);
  if (own == holdings_.end()) return;
  std::erase_if(own->second, [this](const HeldWork& holding) {
    return holding.is_done && queues_.at(holding.what.queue).out.erase(holding.what.work.begin) > 0;
  });
  if (own->second.empty()) holdings_.erase(own);
}

void WorkQueues::release(wire::WorkerIndex worker) {
  settle(worker);
  if (const auto own = holdings_.extract(worker)) {
    for (const HeldWork& holding : own.mapped()) {
      Queue& queue = queues_.at(holding.what.queue);
      queue.returned.insert(queue.out.extract(holding.what.work.begin));
    }
  }
}

std::vector<checkpoint::StoredWorkQueue> WorkQueues::stored() const {
  std::vector<checkpoint::StoredWorkQueue> all;
  for (const auto& [name, queue] : queues_) {
    std::vector<Work>& undone =
        all.emplace_back(checkpoint::StoredWorkQueue{name, queue.next}).undone;
    for (const auto& [begin, end] : queue.returned) undone.push_back({begin, end});
    for (const auto& [worker, holdings] : holdings_) {
      for (const auto& [what, is_done] : holdings) {
        if (!is_done && what.queue == name) undone.push_back(what.work);
      }
    }
  }
  return all;
}

void WorkQueues::restore(const std::vector<checkpoint::StoredWorkQueue>& queues) {
  for (const auto& [name, next, undone] : queues) {
    queues_[name].next = next;
    for (const Work& work : undone) queues_[name].returned.emplace(work.begin, work.end);
  }
}

}  // namespace shardwell::server
