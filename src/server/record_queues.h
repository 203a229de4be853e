#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/format.h"
#include "store/memory_budget.h"
#include "wire/queue_messages.h"
#include "wire/roster.h"

namespace shardwell::server {

/// The job's queues of records, and the records that workers hold. Lives on ps 0.
class RecordQueues {
 public:
  /// `budget` outlives this.
  RecordQueues(store::MemoryBudget& budget, std::uint64_t seed) : budget_(budget), turn_(seed) {}

  /// Carries the call out, or changes nothing and returns nothing if it must wait.
  [[nodiscard]] std::optional<wire::QueueAnswer> attempt(wire::WorkerIndex worker,
                                                         wire::QueueCall& call);

  /// The worker is gone, and the record that it held is the next in its queue.
  void release(wire::WorkerIndex worker);

  /// Forgets the queues that are closed and empty, so that another run can use their names.
  void forget_finished();

  /// Rises with every change.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }
  /// It shares the records' bytes. Those that workers hold are back in their queues.
  [[nodiscard]] std::vector<checkpoint::StoredRecordQueue> stored() const;
  /// Before any call.
  void restore(const std::vector<checkpoint::StoredRecordQueue>& queues);

 private:
  using Answer = std::optional<wire::QueueAnswer>;

  struct Entry {
    std::shared_ptr<const std::string> record;
    std::uint32_t holders = 0;
  };

  /// Each worker's records lie together, so that a run is never a mixture.
  struct Queue {
    wire::OpenQueue spec;
    std::map<wire::WorkerIndex, std::deque<Entry>> by_worker{};
    std::deque<wire::WorkerIndex> order{};
    bool is_closed = false;
  };

  struct Held {
    std::string queue;
    Entry entry;
  };

  [[nodiscard]] Answer open(const std::string& name, const wire::OpenQueue& spec);
  [[nodiscard]] Answer push(wire::WorkerIndex worker, Queue& queue, wire::PushRecord& call);
  [[nodiscard]] Answer pop(wire::WorkerIndex worker, const std::string& name,
                           const wire::PopRecord& call);
  [[nodiscard]] Answer sample(const Queue& queue, const wire::SampleRecords& call);
  void append(Queue& queue, wire::WorkerIndex source, Entry entry);
  Entry take_oldest(Queue& queue);

  store::MemoryBudget& budget_;
  std::uint64_t turn_;  // Of the random numbers.
  std::uint64_t changes_ = 0;
  std::map<std::string, Queue> queues_;
  std::map<wire::WorkerIndex, Held> held_;
};

}  // namespace shardwell::server
