#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

// The messages for the record queues on ps 0. Records are opaque there; wire/records.h encodes
// them.

namespace shardwell::wire {

struct OpenQueue {
  std::string layout;  ///< The fields, in a canonical text form.
  std::uint64_t capacity = 0;
  bool overwrite = false;
  static auto fields(auto& m) { return std::tie(m.layout, m.capacity, m.overwrite); }
  friend bool operator==(const OpenQueue&, const OpenQueue&) = default;
};

struct PushRecord {
  std::string record;
  bool ends_hold = false;  ///< Also marks the task that this worker holds as done.
  static auto fields(auto& m) { return std::tie(m.record, m.ends_hold); }
};

struct PopRecord {
  std::vector<std::string> preferred{};  ///< Queues that are tried first.
  /// The record returns to the queue if the worker is lost before it ends the hold.
  bool holds = false;
  static auto fields(auto& m) { return std::tie(m.preferred, m.holds); }
};

struct SampleRecords {
  std::uint64_t runs = 0;
  std::uint64_t length = 0;
  static auto fields(auto& m) { return std::tie(m.runs, m.length); }
};

struct CountRecords {};
struct CloseQueue {};
struct ClearQueue {};

struct QueueCall {
  using What = std::variant<OpenQueue, PushRecord, PopRecord, SampleRecords, CountRecords,
                            CloseQueue, ClearQueue>;
  std::string queue;
  What what;
  std::optional<double> timeout{};  ///< Seconds.
  static auto fields(auto& m) { return std::tie(m.queue, m.what, m.timeout); }
};

struct QueueAnswer {
  enum class Outcome : std::uint8_t { done, closed, refused, out_of_memory, timed_out, stuck };

  Outcome outcome = Outcome::done;
  std::string reason{};  ///< Of a refusal, in words that follow the worker's name.
  std::vector<std::string> records{};
  /// The queue's size; for a pop, how many workers held the record before.
  std::uint64_t count = 0;
  bool has_waited = false;
  static auto fields(auto& m) {
    return std::tie(m.outcome, m.reason, m.records, m.count, m.has_waited);
  }
};

}  // namespace shardwell::wire
