#include "shardwell/job.h"

#include <exception>
#include <utility>

#include "runtime/access.h"
#include "runtime/node.h"
#include "shardwell/version.h"

namespace shardwell {

using runtime::Access;
using runtime::Node;

struct Job::State {
  State(const Options& options, std::optional<Communicator> communicator)
      : node(std::make_shared<Node>(options, communicator, Node::Conduct{})),
        worker(Access::make<Worker>(node)) {
    try {
      node->begin();
    } catch (const Error& error) {
      throw node->abort(error);
    }
  }

  std::shared_ptr<Node> node;
  Worker worker;
  int exceptions = std::uncaught_exceptions();
};

Job::Job(const Options& options) : state_(std::make_unique<State>(options, std::nullopt)) {}

Job::Job(const Options& options, Communicator communicator)
    : state_(std::make_unique<State>(options, communicator)) {}

Job::~Job() {
  try {
    if (std::uncaught_exceptions() > state_->exceptions) {
      abort({ErrorCategory::program, state_->node->describe() + " left with an exception"});
    } else {
      finish();
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): only `finish` can tell the caller.
  }
}

Role Job::role() const noexcept { return state_->node->role(); }

Worker& Job::worker() {
  if (!is_worker()) {
    throw Error(ErrorCategory::usage,
                state_->node->describe() + " is not a worker. Ask is_worker() first");
  }
  return state_->worker;
}

void Job::finish() { state_->node->finish(); }

void Job::abort(const Error& error) noexcept { state_->node->abort(error); }

int run(const Options& options, const std::function<void(Worker&)>& body) {
  std::shared_ptr<Node> node;
  try {
    node = std::make_shared<Node>(options, std::nullopt, Node::Conduct{runtime::print_error, true});
  } catch (const Error& reported) {
    return reported.exit_status();
  }
  try {
    node->begin();
    if (node->role() != Role::ps) {
      auto worker = Access::make<Worker>(node);
      body(worker);
    }
    node->finish();
    return 0;
  } catch (...) {
    return node->abort(protocol::current_error(node->describe(), ErrorCategory::program))
        .exit_status();
  }
}

std::string_view version() noexcept { return SHARDWELL_VERSION; }

}  // namespace shardwell
