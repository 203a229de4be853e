#include "server/services/record_queues.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "shardwell/queue.h"
#include "store/overloaded.h"

namespace shardwell::server {
namespace {

using Outcome = wire::QueueAnswer::Outcome;

/// The source of records that a lost worker has returned.
constexpr wire::WorkerIndex kReturned = std::numeric_limits<wire::WorkerIndex>::max();

std::uint64_t footprint(const std::string& record) { return record.size() + 64; }

std::string in_words(const wire::OpenQueue& spec) {
  return fmt::format("{{{}}} for {} records{}", spec.layout, spec.capacity,
                     spec.overwrite ? ", overwriting" : "");
}

wire::QueueAnswer unknown(const std::string& name) {
  return {Outcome::refused, fmt::format("used the queue \"{}\", which is not open", name)};
}

}  // namespace

RecordQueues::Answer RecordQueues::attempt(wire::WorkerIndex worker, wire::QueueCall& call) {
  const auto found = queues_.find(call.queue);
  if (found == queues_.end() && !std::holds_alternative<wire::OpenQueue>(call.what))
    return unknown(call.queue);
  return std::visit(store::Overloaded{
                        [&](wire::OpenQueue& spec) { return open(call.queue, spec); },
                        [&](wire::PushRecord& what) { return push(worker, found->second, what); },
                        [&](wire::PopRecord& what) { return pop(worker, call.queue, what); },
                        [&](wire::SampleRecords& what) { return sample(found->second, what); },
                        [&](wire::CountRecords /*what*/) {
                          return Answer({.count = found->second.order.size()});
                        },
                        [&](wire::CloseQueue /*what*/) {
                          found->second.is_closed = true;
                          ++changes_;
                          return Answer(std::in_place);
                        },
                        [&](wire::ClearQueue /*what*/) {
                          while (!found->second.order.empty()) take_oldest(found->second);
                          return Answer(std::in_place);
                        },
                    },
                    call.what);
}

RecordQueues::Answer RecordQueues::open(const std::string& name, const wire::OpenQueue& spec) {
  if (spec.capacity == 0)
    return {{Outcome::refused, fmt::format("gave the queue \"{}\" a capacity of 0", name)}};
  if (queues_.try_emplace(name, Queue{spec}).second) ++changes_;
  const Queue& queue = queues_.at(name);
  if (queue.spec == spec) return wire::QueueAnswer{};
  return {{Outcome::refused, fmt::format("opened the queue \"{}\" as {}, but it exists as {}", name,
                                         in_words(spec), in_words(queue.spec))}};
}

RecordQueues::Answer RecordQueues::push(wire::WorkerIndex worker, Queue& queue,
                                        wire::PushRecord& call) {
  const bool is_full = queue.order.size() >= queue.spec.capacity;
  if (is_full && !queue.spec.overwrite && !queue.is_closed) return std::nullopt;
  if (!queue.is_closed && !is_full && !budget_.allows(footprint(call.record))) {
    return {{Outcome::out_of_memory,
             fmt::format("pushed to a queue of {} records, and ps 0 is at its memory limit of {} "
                         "bytes. Lower the queue's capacity",
                         queue.order.size(), budget_.limit())}};
  }
  if (call.ends_hold) changes_ += held_.erase(worker);
  if (queue.is_closed) return wire::QueueAnswer{Outcome::closed};
  if (is_full) take_oldest(queue);
  append(queue, worker, {std::make_shared<const std::string>(std::move(call.record))});
  return wire::QueueAnswer{};
}

RecordQueues::Answer RecordQueues::pop(wire::WorkerIndex worker, const std::string& name,
                                       const wire::PopRecord& call) {
  if (call.holds && held_.contains(worker))
    return {{Outcome::refused, "asked for a task while it runs another"}};
  for (std::size_t i = 0; i <= call.preferred.size(); ++i) {
    const std::string& next = i < call.preferred.size() ? call.preferred[i] : name;
    const auto queue = queues_.find(next);
    if (queue == queues_.end()) return unknown(next);
    if (queue->second.order.empty()) continue;
    const Entry entry = take_oldest(queue->second);
    if (call.holds) held_[worker] = {next, {entry.record, entry.holders + 1}};
    wire::QueueAnswer answer{.count = entry.holders};
    answer.records.push_back(*entry.record);
    return answer;
  }
  return queues_.at(name).is_closed ? Answer(wire::QueueAnswer{Outcome::closed}) : std::nullopt;
}

RecordQueues::Answer RecordQueues::sample(const Queue& queue, const wire::SampleRecords& call) {
  if (call.runs == 0 || call.length == 0 || call.length > queue.spec.capacity) {
    return {{Outcome::refused,
             fmt::format("asked for {} runs of {} records from a queue that holds {} at most",
                         call.runs, call.length, queue.spec.capacity)}};
  }
  std::vector<const std::deque<Entry>*> sources;
  std::vector<std::uint64_t> ends{0};  // The cumulative count of possible runs, by source.
  for (const auto& [worker, entries] : queue.by_worker) {
    if (entries.size() < call.length) continue;
    sources.push_back(&entries);
    ends.push_back(ends.back() + entries.size() - call.length + 1);
  }
  if (sources.empty())
    return queue.is_closed ? Answer(wire::QueueAnswer{Outcome::closed}) : std::nullopt;

  wire::QueueAnswer answer;
  for (std::uint64_t run = 0, bytes = 0; run < call.runs; ++run) {
    const std::uint64_t drawn = row_key(turn_ += 0x9E3779B97F4A7C15U) % ends.back();
    const auto source =
        static_cast<std::size_t>(std::ranges::upper_bound(ends, drawn) - ends.begin() - 1);
    for (std::uint64_t i = 0; i < call.length; ++i) {
      const std::string& record = *(*sources[source])[drawn - ends[source] + i].record;
      if ((bytes += footprint(record)) > footprint({}) + kMaxRecordBytes) {
        return {{Outcome::refused, fmt::format("asked for a sample of over {} bytes. Take several",
                                               kMaxRecordBytes)}};
      }
      answer.records.push_back(record);
    }
  }
  return answer;
}

void RecordQueues::append(Queue& queue, wire::WorkerIndex source, Entry entry) {
  budget_.charge(footprint(*entry.record));
  queue.by_worker[source].push_back(std::move(entry));
  queue.order.push_back(source);
  ++changes_;
}

RecordQueues::Entry RecordQueues::take_oldest(Queue& queue) {
  const auto entries = queue.by_worker.find(queue.order.front());
  queue.order.pop_front();
  Entry entry = std::move(entries->second.front());
  entries->second.pop_front();
  if (entries->second.empty()) queue.by_worker.erase(entries);
  budget_.release(footprint(*entry.record));
  ++changes_;
  return entry;
}

void RecordQueues::release(wire::WorkerIndex worker) {
  const auto held = held_.extract(worker);
  if (!held) return;
  Queue& queue = queues_.at(held.mapped().queue);
  if (queue.is_closed) return;
  budget_.charge(footprint(*held.mapped().entry.record));
  ++changes_;
  queue.by_worker[kReturned].push_front(std::move(held.mapped().entry));
  queue.order.push_front(kReturned);
}

void RecordQueues::forget_finished() {
  if (!held_.empty()) return;
  changes_ += std::erase_if(queues_, [](const auto& queue) {
    return queue.second.is_closed && queue.second.order.empty();
  });
}

std::vector<checkpoint::StoredRecordQueue> RecordQueues::stored() const {
  std::vector<checkpoint::StoredRecordQueue> all;
  for (const auto& [name, queue] : queues_) {
    std::vector<checkpoint::StoredRecord> records;
    for (const auto& [worker, held] : held_) {
      if (held.queue == name && !queue.is_closed)
        records.push_back({held.entry.record, kReturned, held.entry.holders - 1});
    }
    std::map<wire::WorkerIndex, std::size_t> listed;
    for (const wire::WorkerIndex source : queue.order) {
      const Entry& entry = queue.by_worker.at(source)[listed[source]++];
      records.push_back({entry.record, source, entry.holders});
    }
    all.push_back({name, queue.spec, queue.is_closed, records.size(), std::move(records)});
  }
  return all;
}

// This run numbers its workers from 0 again, so the earlier ones get numbers from the top.
void RecordQueues::restore(const std::vector<checkpoint::StoredRecordQueue>& queues) {
  for (const checkpoint::StoredRecordQueue& stored : queues) {
    Queue& queue = queues_[stored.name] = {.spec = stored.spec, .is_closed = stored.is_closed};
    std::map<std::uint32_t, wire::WorkerIndex> sources;
    for (const auto& [bytes, source, holders] : stored.records) {
      const auto unused = static_cast<wire::WorkerIndex>(kReturned - 1 - sources.size());
      append(queue, sources.try_emplace(source, unused).first->second, {bytes, holders});
    }
  }
}

}  // namespace shardwell::server
