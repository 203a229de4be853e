#pragma once

#include <memory>
#include <optional>

#include "runtime/evaluator.h"
#include "runtime/node.h"
#include "runtime/standing/guest.h"
#include "runtime/standing/site.h"

namespace shardwell::runtime {

/// How a process comes to its job.
struct Way {
  /// Throws a usage error if the servers are named wrongly.
  Way(const Options& given, std::optional<Communicator> ranks);

  Options options;
  std::optional<Communicator> communicator;
  std::optional<Visit> visit;  ///< Unset under a launcher.
};

/// This process's part in one run of a job, whatever its role. `Job` and `run` are made of it.
class Part {
 public:
  /// Collective under a launcher.
  Part(Way& way, const Node::Conduct& conduct);

  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] std::string describe() const;
  /// Null on an evaluator under a launcher, and on a ps of `TF_CONFIG`.
  [[nodiscard]] const std::shared_ptr<Node>& node() const { return node_; }

  /// Waits until the job has its variables back.
  void begin();

  // These are as those of `Job`.
  [[nodiscard]] Worker& worker();
  [[nodiscard]] Worker* next_checkpoint();
  void finish();
  /// Returns the error that the job has ended with.
  Error abort(const Error& error,
              std::optional<std::span<const std::byte>> remembered = {}) noexcept;

 private:
  /// A `Worker` cannot move, so it is made in its place.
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
