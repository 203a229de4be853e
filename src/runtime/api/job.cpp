#include "shardwell/job.h"

#include <exception>
#include <utility>

#include "runtime/api/job_participant.h"
#include "shardwell/version.h"

namespace shardwell {

struct SHARDWELL_INTERNAL Job::State {
  explicit State(runtime::LaunchConfig config) : launch(std::move(config)), part(launch, {}) {
    try {
      part.begin();
    } catch (const Error& error) {
      throw part.abort(error);
    }
  }

  runtime::LaunchConfig launch;
  runtime::JobParticipant part;
  int exceptions = std::uncaught_exceptions();
};

Job::Job(const Options& options)
    : state_(std::make_unique<State>(runtime::LaunchConfig(options, std::nullopt))) {}

Job::Job(const Options& options, Communicator communicator)
    : state_(std::make_unique<State>(runtime::LaunchConfig(options, communicator))) {}

Job::Job(const Options& options, Launcher launcher)
    : state_(std::make_unique<State>(runtime::LaunchConfig(options, std::move(launcher)))) {}

Job::~Job() {
  try {
    if (std::uncaught_exceptions() <= state_->exceptions) {
      finish();
    } else {
      abort({ErrorCategory::program, state_->part.describe() + " left with an exception"});
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): only `finish` can tell the caller.
  }
}

Role Job::role() const noexcept { return state_->part.role(); }
Worker& Job::worker() { return state_->part.worker(); }
Worker* Job::next_checkpoint() { return state_->part.next_checkpoint(); }
void Job::finish() { state_->part.finish(); }
void Job::abort(const Error& error) noexcept { state_->part.abort(error); }
void Job::abort(const Error& error, std::span<const std::byte> bytes) noexcept {
  state_->part.abort(error, bytes);
}

std::string_view version() noexcept { return SHARDWELL_VERSION; }

}  // namespace shardwell
