#include <fmt/format.h>
#include <sys/resource.h>

#include "runtime/api/job_participant.h"
#include "shardwell/job.h"

namespace shardwell {
namespace {

struct Program {
  const std::function<void(Worker&)>& body;
  const std::function<void(Worker&)>& evaluate;
};

void evaluate_checkpoints(runtime::JobParticipant& part, const Program& program) {
  if (!program.evaluate)
    return transport::print_line("this program has nothing for an evaluator to do");
  setpriority(PRIO_PROCESS, 0, 19);  // For this thread, which may share a core with the steps.
  while (Worker* const copy = part.next_checkpoint()) program.evaluate(*copy);
}

/// Returns the error that the job has ended with, if any.
std::optional<Error> play(runtime::JobParticipant& part, const Program& program) try {
  part.begin();
  if (part.role() == Role::evaluator) {
    evaluate_checkpoints(part, program);
  } else if (part.role() != Role::ps) {
    program.body(part.worker());
  }
  part.finish();
  return std::nullopt;
} catch (...) {
  return part.abort(protocol::current_error(part.describe(), ErrorCategory::program));
}

int run_under_launcher(runtime::LaunchConfig& launch, const Program& program) try {
  runtime::JobParticipant part(launch, {runtime::print_error, true});
  const std::optional<Error> error = play(part, program);
  return error ? error->exit_status() : 0;
} catch (const Error& reported) {
  return reported.exit_status();
}

void run_with_servers(runtime::LaunchConfig& launch, const Program& program) {
  constexpr int kMostFruitlessRuns = 10;
  for (int fruitless = 0;;) {
    runtime::JobParticipant part(launch, {});
    const std::optional<Error> error = play(part, program);
    if (!error) return;
    const auto& node = part.node();
    if (!node || error->category() != ErrorCategory::peer_lost) throw Error(*error);
    const bool has_worked = node->last_step() > node->resumed().step;
    fruitless = has_worked || part.role() == Role::evaluator ? 0 : fruitless + 1;
    if (fruitless == kMostFruitlessRuns) throw Error(*error);
    if (node->was_asked_to_stop()) throw Error(ErrorCategory::interrupted, error->what());
    launch.session->last_step = std::max(launch.session->last_step, node->last_step());
    transport::print_line(fmt::format("{}. Connecting again", error->what()));
  }
}

}  // namespace

int run(const Options& options, const std::function<void(Worker&)>& body,
        const std::function<void(Worker&)>& evaluate) try {
  runtime::LaunchConfig launch(options, std::nullopt);
  if (!launch.session) return run_under_launcher(launch, {body, evaluate});
  run_with_servers(launch, {body, evaluate});
  return 0;
} catch (const Error& error) {
  runtime::print_error(error);
  return error.exit_status();
}

}  // namespace shardwell
