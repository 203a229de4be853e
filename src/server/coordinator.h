#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/continuity.h"
#include "server/meeting.h"
#include "server/registry.h"
#include "server/sequencer.h"
#include "wire/port.h"

namespace shardwell::server {

/// What ps 0 decides for the whole job: who is a member, which variables exist, who takes part in
/// a step, and when the job is over.
///
/// A worker that waits here holds nobody up in any other wait, so waits cannot form a cycle.
class Coordinator {
 public:
  /// `disk` is null in a job that neither saves nor starts from a checkpoint.
  Coordinator(const wire::Context& context, checkpoint::Disk* disk);

  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Join /*join*/) {
    continuity_.join(worker, ticket);
  }
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Declare declare);
  /// Takes the commit's remembered bytes.
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Commit& commit);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Contribute& contribution);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Checkpoint checkpoint);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Count& count);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::SitOut sit_out);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Leave leave);
  void receive(wire::PsIndex ps, const wire::Created& created);
  void receive(wire::PsIndex ps, wire::Measured measured);
  /// The answers about checkpoints.
  void receive(wire::PsIndex ps, auto answer) { continuity_.receive(ps, std::move(answer)); }

  void interrupt();
  void tick(wire::Duration elapsed) { continuity_.tick(elapsed); }
  /// False if there was nothing to do.
  bool advance() { return continuity_.advance(); }

  /// Who is waited for, and by what, if anyone is.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  enum class Activity : std::uint8_t { running, committed, meeting, checkpointing, left };

  struct Member {
    Activity activity = Activity::running;
    bool sits_out = false;
    bool was_told_to_stop = false;
    std::optional<std::string> remembered{};   // With its commit.
    std::optional<wire::VariableId> pushed{};  // The first variable of its commit.

    /// Whether it is in its own code, and steps wait for it.
    [[nodiscard]] bool is_computing() const { return activity == Activity::running && !sits_out; }
  };

  struct CheckpointCall {
    wire::Ticket ticket = 0;
    wire::Checkpoint checkpoint;
  };

  void settle();
  void issue(wire::Order order);
  void release(Activity from);
  void conclude_checkpoint();
  void end_job();
  void end_job_early();
  [[nodiscard]] std::string describe_stop() const;
  [[nodiscard]] std::string describe(const std::vector<wire::WorkerIndex>& workers) const;

  wire::Context context_;
  std::vector<Member> members_;
  std::size_t remaining_;  // Workers that have not left.
  Sequencer sequencer_;
  Registry registry_;
  Meeting meeting_;
  Counters counters_;
  Continuity continuity_;
  std::map<wire::WorkerIndex, CheckpointCall> checkpoint_calls_;
  std::map<std::uint64_t, std::map<wire::PsIndex, wire::Measured>> measured_;  // By step.
  bool is_ending_ = false;
};

}  // namespace shardwell::server
