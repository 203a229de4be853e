#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "shardwell/job.h"
#include "transport/endpoint.h"
#include "wire/archive.h"
#include "wire/roster.h"

namespace shardwell::transport {

/// The processes of a job, for the collectives of start-up and shutdown. Each collective call
/// blocks until every rank has made it.
class ProcessGroup {
 public:
  ProcessGroup() = default;
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  /// Waits for nobody. Unless `close` was called, what is shared with other ranks is abandoned.
  virtual ~ProcessGroup() = default;

  [[nodiscard]] virtual wire::Rank rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Equal for ranks that can share memory.
  [[nodiscard]] virtual std::uint32_t host() const = 0;
  [[nodiscard]] virtual std::string host_name() const = 0;
  /// Whether a thread of ours may call MPI while the program runs its own code.
  [[nodiscard]] virtual bool allows_background_calls() const = 0;

  /// Collective: everyone's bytes, by rank.
  [[nodiscard]] virtual std::vector<wire::Bytes> all_gather(const wire::Bytes& own) = 0;

  /// Splits the evaluators off into a group of their own; only `is_any_busy` and `close` then
  /// involve both. Collective, at most once, and before `connect`.
  virtual void set_aside(bool /*is_evaluator*/) {}

  /// Returns whether any rank of either group is busy. `close` calls it until none is. It returns
  /// false at once without evaluators, or when `stop` is requested.
  [[nodiscard]] virtual bool is_any_busy(bool /*own*/, const std::stop_token& /*stop*/) {
    return false;
  }

  /// Collective, once. Throws a usage error on every rank if a named transport cannot be had.
  [[nodiscard]] virtual Routes connect(const wire::Roster& roster, Transport transport,
                                       std::optional<std::size_t> window_bytes) = 0;

  /// Lets the program's own MPI operations progress, since another rank may wait for them. Returns
  /// false if it can have none. Call it on the program's thread, and only if the routes use no MPI.
  virtual bool advance_program() { return false; }

  /// Collective, once, when no message or get is under way.
  virtual void close() = 0;
};

/// Collective: everyone's value, by rank.
template <class T>
[[nodiscard]] std::vector<T> all_gather(ProcessGroup& world, const T& own) {
  wire::Bytes bytes;
  bytes.reserve(sizeof own);
  wire::BinaryWriter(bytes).write(own);
  std::vector<T> all;
  for (const wire::Bytes& theirs : world.all_gather(bytes))
    all.push_back(wire::BinaryReader(theirs).next<T>());
  return all;
}

/// A process on its own, which never touches MPI.
[[nodiscard]] std::unique_ptr<ProcessGroup> single_process_group();

/// The ranks of `communicator`, or all of them. Starts MPI if need be, with `transport` in mind.
[[nodiscard]] std::unique_ptr<ProcessGroup> mpi_process_group(
    std::optional<Communicator> communicator, Transport transport);

/// The ranks of another launcher, which share memory within a host and use TLS between hosts.
[[nodiscard]] std::unique_ptr<ProcessGroup> socket_process_group(Launcher launcher);

[[nodiscard]] bool mpi_is_started();
[[nodiscard]] bool mpi_is_open_mpi();

}  // namespace shardwell::transport
