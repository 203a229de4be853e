#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "wire/messages.h"
#include "wire/settings.h"

// The handshake of a connection to a standing server. The server sends a `ServerHello`, the caller
// one call, and the server one answer or an `Abort`. A connection that joins a job then carries
// that job's messages.

namespace shardwell::wire {

struct ServerHello {
  PsIndex index = 0;
  std::vector<std::string> cluster;  ///< The address of each ps; none until this one knows them.
  static auto fields(auto& m) { return std::tie(m.index, m.cluster); }
};

/// A random id that ps 0 draws each time that it starts or restarts a job.
using RunId = std::uint64_t;

/// A worker asks ps 0 to join a job.
struct JoinRequest {
  std::string job;
  JobSettings settings;
  std::string host;
  bool is_evaluator = false;
  std::optional<std::uint32_t> place;  ///< The worker index that it would like.
  std::optional<RunId> earlier_run;    ///< Set if it reconnects after losing the job.
  std::vector<std::string> cluster{};  ///< The ps addresses, for a ps that lacks them.
  static auto fields(auto& m) {
    return std::tie(m.job, m.settings, m.host, m.is_evaluator, m.place, m.earlier_run, m.cluster);
  }
};

/// ps 0's answer to a `JoinRequest`. The worker presents it to each other ps.
struct JoinToken {
  std::string job;
  RunId run = 0;
  WorkerIndex worker = 0;
  std::string host;
  std::optional<std::uint32_t> place;
  std::uint32_t workers = 0;
  std::uint64_t first_step = 0;  ///< The steps that were made before this run.
  JobSettings settings;
  static auto fields(auto& m) {
    return std::tie(m.job, m.run, m.worker, m.host, m.place, m.workers, m.first_step, m.settings);
  }
};

/// ps 0 tells each other ps to start a job.
struct OpenJob {
  std::string job;
  RunId run = 0;
  JobSettings settings;
  std::uint64_t lease = 0;
  std::vector<std::string> cluster{};  ///< The ps addresses, for a ps that lacks them.
  static auto fields(auto& m) { return std::tie(m.job, m.run, m.settings, m.lease, m.cluster); }
};

struct AskStatus {};
/// Save every job, and exit.
struct StopServer {
  std::optional<Abort> failure{};  ///< To exit with.
  static auto fields(auto& m) { return std::tie(m.failure); }
};
struct DropJob {
  std::string job;
  static auto fields(auto& m) { return std::tie(m.job); }
};
struct Ack {};

struct VariableStatus {
  std::string name;
  std::vector<std::int64_t> shape;
  bool is_table = false;
  std::string optimizer;
  std::uint64_t bytes = 0;
  std::uint64_t rows = 0;
  static auto fields(auto& m) {
    return std::tie(m.name, m.shape, m.is_table, m.optimizer, m.bytes, m.rows);
  }
};

struct WorkerStatus {
  std::optional<std::uint32_t> place;
  std::string host;
  static auto fields(auto& m) { return std::tie(m.place, m.host); }
};

/// Another ps than ps 0 fills in only the name, the state and the variables.
struct JobStatus {
  std::string name;
  std::string state;  ///< "running", "idle", "starting", "busy", "stored" or "lost".
  Mode mode = Mode::sync;
  std::uint64_t step = 0;
  double steps_per_second = 0;
  double samples_per_second = 0;
  std::vector<WorkerStatus> workers{};
  std::vector<VariableStatus> variables{};
  static auto fields(auto& m) {
    return std::tie(m.name, m.state, m.mode, m.step, m.steps_per_second, m.samples_per_second,
                    m.workers, m.variables);
  }
};

struct ServerStatus {
  std::vector<JobStatus> jobs;
  static auto fields(auto& m) { return std::tie(m.jobs); }
};

using ServerCall = std::variant<ServerHello, JoinRequest, JoinToken, OpenJob, AskStatus, StopServer,
                                DropJob, Ack, ServerStatus, Abort>;

}  // namespace shardwell::wire
