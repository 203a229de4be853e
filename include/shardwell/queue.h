#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardwell/export.h"
#include "shardwell/handle.h"
#include "shardwell/record.h"

namespace shardwell {

/// Name the fields that you set: later releases append more.
struct QueueOptions {
  /// The most records that it holds.
  std::uint64_t capacity = 1024;
  /// Makes it a replay buffer: a push never waits, and the oldest record makes room for it.
  bool overwrite = false;
};

/// The most that one record, or one call of `Queue::sample`, may carry.
inline constexpr std::size_t kMaxRecordBytes = std::size_t{32} << 20U;

/// Records that workers pass to each other, first in, first out. They lie in the memory of ps 0,
/// and are in no checkpoint. Copies refer to the same queue.
///
/// A worker that has had to wait here sits out until its next commit. A wait throws a `timeout`
/// error after `timeout` seconds, give or take a fifth of one; 0 never waits. Without a timeout it
/// throws only once nobody is left to end it, because every other worker waits too or has left: a
/// usage error at once, or on standing servers a `timeout` error after `Options::timeout`. The job
/// goes on after each of these.
class SHARDWELL_API Queue {
 public:
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::vector<Field>& fields() const noexcept { return fields_; }

  /// Waits for room, and appends a copy. False if the queue is closed. A record that does not fit
  /// the fields is a usage error, and one past ps 0's memory limit a storage error.
  // NOLINTNEXTLINE(*-use-nodiscard)
  bool push(const Record& record, std::optional<double> timeout = {}) const;

  /// Waits for a record, and takes the oldest. Nothing once the queue is closed and empty.
  [[nodiscard]] std::optional<Record> pop(std::optional<double> timeout = {}) const;

  /// Copies `runs` runs of `length` records that one worker has pushed one after the other, run
  /// after run. Each is drawn evenly from all such runs. Waits until there is one, and gives
  /// nothing if the queue is closed without.
  [[nodiscard]] std::vector<Record> sample(std::size_t runs, std::size_t length = 1,
                                           std::optional<double> timeout = {}) const;

  [[nodiscard]] std::uint64_t size() const;

  /// Refuses further pushes, those that wait included. What it holds can still be taken.
  void close() const;

  /// Drops every record.
  void clear() const;

 private:
  friend struct runtime::ApiAccess;
  SHARDWELL_INTERNAL Queue(std::shared_ptr<runtime::RankRuntime> node, std::string name,
                           std::vector<Field> fields);

  std::shared_ptr<runtime::RankRuntime> node_;
  std::string name_;
  std::vector<Field> fields_;
};

}  // namespace shardwell
