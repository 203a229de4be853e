#include "runtime/trace/timeline.h"

#include <fmt/format.h>

#include <utility>

namespace shardwell::runtime {
namespace {

std::string trace_path(const wire::JobContext& job, wire::Rank rank) {
  const std::string& path = job.settings.trace.value();
  return rank == 0 ? path : fmt::format("{}.{}", path, rank);
}

}  // namespace

Timeline::Timeline(const wire::JobContext& job) : job_(job) {
  if (job.settings.trace)
    trace_.emplace(trace_path(job, job.self), job.self, job.roster.describe(job.self));
}

void Timeline::end_span(Activity next) {
  constexpr std::array kNames{"compute", "push", "pull", "wait"};
  const auto ended = static_cast<std::size_t>(std::exchange(activity_, next));
  const TraceWriter::Time begin = std::exchange(since_, TraceWriter::Time::clock::now());
  totals_.at(ended) += since_ - begin;
  if (trace_) trace_->add(TraceWriter::Lane::worker, kNames.at(ended), begin, since_);
}

Timing Timeline::timing() const {
  auto totals = totals_;
  totals.at(static_cast<std::size_t>(activity_)) += TraceWriter::Time::clock::now() - since_;
  return {wire::in_seconds(totals[0]), wire::in_seconds(totals[1]), wire::in_seconds(totals[2]),
          wire::in_seconds(totals[3])};
}

void Timeline::note_serving(TraceWriter::Time since) {
  constexpr std::chrono::microseconds kShortestGap(10);
  if (serving_ && since - serving_->second > kShortestGap) flush_serving();
  serving_ = {serving_ ? serving_->first : since, TraceWriter::Time::clock::now()};
}

void Timeline::flush_serving() {
  if (const auto span = std::exchange(serving_, std::nullopt))
    trace_->add(TraceWriter::Lane::ps, "serve", span->first, span->second);
}

void Timeline::finish(transport::ProcessGroup* world) {
  if (!trace_) return;
  flush_serving();
  const bool gathers = world != nullptr && job_.self == 0;
  if (!gathers) trace_->finish();
  if (world != nullptr) static_cast<void>(world->all_gather({}));
  if (gathers) {
    for (wire::Rank rank = 1; rank < job_.roster.size(); ++rank)
      trace_->absorb(trace_path(job_, rank));
    trace_->finish();
  }
  trace_.reset();
}

}  // namespace shardwell::runtime
