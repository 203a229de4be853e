#pragma once

#include <memory>
#include <optional>

#include "runtime/checkpoint_follower.h"
#include "runtime/engine/rank_runtime.h"
#include "runtime/standing/server_config.h"
#include "runtime/standing/worker_session.h"

namespace shardwell::runtime {

/// How a process joins its job: through a launcher, or through standing servers.
struct LaunchConfig {
  /// Throws a usage error if the servers are named wrongly.
  LaunchConfig(const Options& given, std::optional<Communicator> ranks);
  LaunchConfig(const Options& given, Launcher ranks);

  Options options;
  std::optional<Communicator> communicator;
  std::optional<Launcher> launcher;
  std::optional<WorkerSession> session;  ///< Unset under a launcher.
};

/// This process's role in one run of a job. Both `Job` and `run` are built on it.
class JobParticipant {
 public:
  /// Collective under a launcher.
  JobParticipant(LaunchConfig& launch, const RankRuntime::ErrorPolicy& policy);

  [[nodiscard]] Role role() const { return role_; }
  [[nodiscard]] std::string describe() const;
  /// Null on an evaluator under a launcher, and on a ps of `TF_CONFIG`.
  [[nodiscard]] const std::shared_ptr<RankRuntime>& node() const { return node_; }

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
  struct WorkerHolder {
    explicit WorkerHolder(const std::shared_ptr<RankRuntime>& node);
    Worker worker;
  };

  ErrorReporter report_;
  Role role_ = Role::ps;
  std::optional<ServerConfig> server_;
  std::shared_ptr<RankRuntime> node_;
  std::optional<CheckpointFollower> evaluator_;
  std::optional<WorkerHolder> seat_;
};

}  // namespace shardwell::runtime
