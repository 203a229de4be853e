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

/// The job's record queues, and the records that workers hold as running tasks. They are on ps 0.
class RecordQueues {
 public:
  /// `budget` outlives this.
  RecordQueues(store::MemoryBudget& budget, std::uint64_t seed) : budget_(budget), turn_(seed) {}

  /// Performs the call. If it must wait, this changes nothing and returns nothing.
  [[nodiscard]] std::optional<wire::QueueAnswer> attempt(wire::WorkerIndex worker,
                                                         wire::QueueCall& call);

  /// Puts the record that a departed worker held back at the front of its queue.
  void release(wire::WorkerIndex worker);

  /// Forgets the queues that are closed and empty, so that another run can use their names.
  void forget_finished();

  /// Rises with every change.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }
  /// Returns the queues for a checkpoint, with held records put back. The bytes are shared.
  [[nodiscard]] std::vector<checkpoint::StoredRecordQueue> stored() const;
  /// REQUIRES: no call has been made yet.
  void restore(const std::vector<checkpoint::StoredRecordQueue>& queues);

 private:
  using Answer = std::optional<wire::QueueAnswer>;

  struct Entry {
    std::shared_ptr<const std::string> record;
    std::uint32_t holders = 0;
  };

  /// Records are kept by the worker that pushed them, so a sampled run never mixes workers.
  struct Queue {
    wire::OpenQueue spec;
    std::map<wire::WorkerIndex, std::deque<Entry>> by_worker{};
    std::deque<wire::WorkerIndex> order{};
    bool is_closed = false;
  };

  struct HeldRecord {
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
  std::uint64_t turn_;  // The random generator's state.
  std::uint64_t changes_ = 0;
  std::map<std::string, Queue> queues_;
  std::map<wire::WorkerIndex, HeldRecord> held_;
};

}  // namespace shardwell::server
