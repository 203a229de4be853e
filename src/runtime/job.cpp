#include "shardwell/job.h"

#include <exception>
#include <utility>

#include "runtime/access.h"
#include "runtime/node.h"
#include "runtime/standing/host.h"
#include "shardwell/version.h"

namespace shardwell {

using runtime::Access;
using runtime::Node;

struct Job::State {
  State(const Options& given, std::optional<Communicator> communicator) {
    const auto environment = cluster::process_environment();
    // What is wrong in the environment of one rank must reach all, which `assemble` sees to.
    const bool may_connect = !communicator && cluster::names_servers(given, environment);
    const Options options = may_connect ? cluster::with_environment(given, environment) : given;
    std::optional<runtime::Visit> visit;
    if (const auto membership =
            may_connect ? cluster::membership_of(options, environment) : std::nullopt)
      visit = {*membership};

    if (visit && visit->membership.role == Role::ps) {
      site = runtime::site_of(visit->membership, options);
      return;
    }
    node =
        std::make_shared<Node>(options, communicator, Node::Conduct{}, visit ? &*visit : nullptr);
    role = visit ? visit->membership.role : node->role();
    seat.emplace(node);
    try {
      node->begin();
    } catch (const Error& error) {
      throw node->abort(error);
    }
  }

  /// A `Worker` cannot move, so it is made in its place.
  struct Seat {
    explicit Seat(const std::shared_ptr<Node>& node) : worker(Access::make<Worker>(node)) {}
    Worker worker;
  };

  Role role = Role::ps;
  std::optional<runtime::Site> site;  // For a ps of TF_CONFIG, in place of the node.
  std::shared_ptr<Node> node;
  std::optional<Seat> seat;
  int exceptions = std::uncaught_exceptions();
};

Job::Job(const Options& options) : state_(std::make_unique<State>(options, std::nullopt)) {}

Job::Job(const Options& options, Communicator communicator)
    : state_(std::make_unique<State>(options, communicator)) {}

Job::~Job() {
  try {
    if (std::uncaught_exceptions() <= state_->exceptions) {
      finish();
    } else if (state_->node) {
      abort({ErrorCategory::program, state_->node->describe() + " left with an exception"});
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): only `finish` can tell the caller.
  }
}

Role Job::role() const noexcept { return state_->role; }

Worker& Job::worker() {
  if (role() == Role::ps) {
    throw Error(ErrorCategory::usage, (state_->node ? state_->node->describe() : "this ps") +
                                          " is not a worker. Ask is_worker() first");
  }
  return state_->seat->worker;
}

void Job::finish() {
  if (state_->node) state_->node->finish();
  if (auto site = std::exchange(state_->site, std::nullopt)) runtime::serve(std::move(*site));
}

void Job::abort(const Error& error) noexcept {
  if (state_->node) state_->node->abort(error);
  state_->site.reset();
}

std::string_view version() noexcept { return SHARDWELL_VERSION; }

}  // namespace shardwell
