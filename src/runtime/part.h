#pragma once

#include <memory>
#include <optional>

#include "runtime/evaluator.h"
#include "runtime/node.h"
#include "runtime/standing/guest.h"
#include "runtime/standing/site.h"

namespace shardwell::runtime {

/// How a process joins its job: through a launcher, or through standing servers.
struct Way {
  /// Throws a usage error if the servers are named wrongly.
  Way(const Options& given, std::optional<Communicator> ranks);

  Options options;
  std::optional<Communicator> communicator;
  std::optional<Visit> visit;  ///< Unset under a launcher.
};

/// This process's role in one run of a job. Both `Job` and `run` are built on it.
class Part {
 public:
  /// Collective under a launcher.
  Part(Way& way, const Node::Conduct& conduct);

  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] std::string describe() const;
  /// Null on an evaluator under a launcher, and on a ps of `TF_CONFIG`.
  [[nodiscard]] const std::shared_ptr<Node>& node() const { return node_; }

  /// Waits until a resumed job's variables are restored.
  void begin();

  // These are as those of `Job`.
  [[nodiscard]] Worker& worker();
  [[nodiscard]] Worker* next_checkpoint();
  void finish();
  /// Returns the error that the job has ended with.
  Error abort(const Error& error,
              std::optional<std::span<const std::byte>> remembered = {}) noexcept;

 private:
  /// Constructs a `Worker` in place, since it cannot be moved.
  struct Seat {
    explicit Seat(const std::shared_ptr<Node>& node);
    Worker worker;
  };

  Reporter report_;
  Role role_ = Role::ps;
  std::optional<Site> site_;
  std::shared_ptr<Node> node_;
  std::optional<Evaluator> evaluator_;
  std::optional<Seat> seat_;
};

}  // namespace shardwell::runtime
