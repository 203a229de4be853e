#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/trace/trace_writer.h"
#include "shardwell/worker.h"
#include "transport/process_group.h"
#include "wire/port.h"

namespace shardwell::runtime {

/// What a worker's own thread does. The names are those of `Timing`.
enum class Activity : std::uint8_t { compute, push, pull, wait };

/// Adds up where a rank's time goes, and writes its part of the job's trace if there is one.
class Timeline {
 public:
  explicit Timeline(const wire::JobContext& job);

  [[nodiscard]] Activity activity() const { return activity_; }
  void switch_to(Activity activity) {
    if (activity != activity_) end_span(activity);
  }
  [[nodiscard]] Timing timing() const;

  [[nodiscard]] bool traces() const { return trace_.has_value(); }
  /// Records that the ps has worked from `since` until now. REQUIRES: `traces()`.
  void note_serving(TraceWriter::Time since);

  /// Ends the trace. Given the world it is collective, and rank 0's file gets all the spans.
  void finish(transport::ProcessGroup* world);

 private:
  void end_span(Activity next);
  void flush_serving();

  const wire::JobContext& job_;
  std::optional<TraceWriter> trace_;
  Activity activity_ = Activity::compute;
  TraceWriter::Time since_ = TraceWriter::Time::clock::now();
  std::array<wire::Duration, 4> totals_{};
  std::optional<std::pair<TraceWriter::Time, TraceWriter::Time>> serving_;
};

}  // namespace shardwell::runtime
