#include <fmt/format.h>

#include "runtime/access.h"
#include "runtime/node.h"
#include "runtime/standing/host.h"
#include "shardwell/job.h"

namespace shardwell {
namespace {

using runtime::Node;
using Body = std::function<void(Worker&)>;

/// Returns the error that the job has ended with, if any.
std::optional<Error> take_part(const std::shared_ptr<Node>& node, const Body& body) try {
  node->begin();
  if (node->role() != Role::ps) {
    auto worker = runtime::Access::make<Worker>(node);
    body(worker);
  }
  node->finish();
  return std::nullopt;
} catch (...) {
  return node->abort(protocol::current_error(node->describe(), ErrorCategory::program));
}

int run_under_launcher(const Options& options, const Body& body) try {
  const auto error = take_part(
      std::make_shared<Node>(options, std::nullopt, Node::Conduct{runtime::print_error, true}),
      body);
  return error ? error->exit_status() : 0;
} catch (const Error& reported) {
  return reported.exit_status();
}

void work_for_servers(const Options& options, runtime::Visit visit, const Body& body) {
  constexpr int kMostFruitlessRuns = 10;
  for (int fruitless = 0;;) {
    const auto node = std::make_shared<Node>(options, std::nullopt, Node::Conduct{}, &visit);
    const std::optional<Error> error = take_part(node, body);
    if (!error) return;
    fruitless = node->last_step() > node->resumed().step ? 0 : fruitless + 1;
    if (error->category() != ErrorCategory::peer_lost || fruitless == kMostFruitlessRuns)
      throw Error(*error);
    if (node->was_asked_to_stop()) throw Error(ErrorCategory::interrupted, error->what());
    visit.last_step = std::max(visit.last_step, node->last_step());
    transport::print_line(fmt::format("{}. Connecting again", error->what()));
  }
}

}  // namespace

int run(const Options& options, const Body& body, const Body& evaluate) try {
  const auto environment = cluster::process_environment();
  if (!cluster::names_servers(options, environment)) return run_under_launcher(options, body);
  const Options filled = cluster::with_environment(options, environment);
  const auto membership = cluster::membership_of(filled, environment);
  if (!membership) return run_under_launcher(options, body);

  if (membership->role == Role::ps) {
    runtime::serve(runtime::site_of(*membership, filled));
  } else if (const Body& own = membership->role == Role::evaluator ? evaluate : body) {
    work_for_servers(filled, {*membership}, own);
  } else {
    transport::print_line("this program has nothing for an evaluator to do");
  }
  return 0;
} catch (const Error& error) {
  runtime::print_error(error);
  return error.exit_status();
}

}  // namespace shardwell
