#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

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
  explicit Coordinator(const wire::Context& context);

  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Declare declare);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Commit& commit);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Contribute& contribution);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, const wire::Count& count);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::SitOut sit_out);
  void receive(wire::WorkerIndex worker, wire::Ticket ticket, wire::Leave leave);
  void receive(wire::PsIndex ps, const wire::Created& created) { registry_.receive(ps, created); }
  void receive(wire::PsIndex ps, wire::Measured measured);

  /// Who is waited for, and by what, if anyone is.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  enum class Activity : std::uint8_t { running, committed, meeting, left };

  struct Member {
    Activity activity = Activity::running;
    bool sits_out = false;
  };

  void settle();
  void conclude_meeting();

  wire::Context context_;
  std::vector<Member> members_;
  std::size_t remaining_;  // Workers that have not left.
  Sequencer sequencer_;
  Registry registry_;
  Meeting meeting_;
  std::unordered_map<std::string, std::uint64_t> counters_;
  std::map<std::uint64_t, std::map<wire::PsIndex, wire::Measured>> measured_;  // By step.
};

}  // namespace shardwell::server
