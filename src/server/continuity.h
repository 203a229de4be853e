#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/curator.h"
#include "server/restorer.h"
#include "server/sequencer.h"

namespace shardwell::server {

/// The workers' counters, by name.
using Counters = std::map<std::string, std::uint64_t>;

/// What carries a job from one run to the next: decides when it is saved, and with what. Lives on
/// ps 0. Without a disk it never saves, and only passes on a request to stop.
class Continuity {
 public:
  /// Starts to restore the job into the registry, the sequencer and the counters.
  Continuity(const wire::Context& context, checkpoint::Disk* disk, Registry& registry,
             Sequencer& sequencer, Counters& counters);

  /// Tells the worker where the job begins, once that is known.
  void join(wire::WorkerIndex worker, wire::Ticket ticket);
  void receive(wire::PsIndex /*ps*/, const wire::Verified& verified) {
    restorer_.value().receive(verified);
  }
  void receive(wire::PsIndex /*ps*/, wire::Loaded loaded) { restorer_.value().receive(loaded); }
  void receive(wire::PsIndex ps, wire::Saved saved) {
    curator_.value().receive(ps, std::move(saved));
  }

  void tick(wire::Duration elapsed);
  /// From now on each step tells its workers to stop.
  void interrupt() { is_interrupted_ = true; }

  void remember(std::string bytes);
  void note_change() { has_changed_ = true; }

  /// Sends a step to the ps ranks with what its workers should be told, and a save if one is due.
  void issue(wire::Order order);
  /// `stored` is as for `Curator::save`.
  void save(std::function<void()> stored = {});
  [[nodiscard]] bool has_begun() const { return joined_.has_value(); }
  [[nodiscard]] bool saves() const { return context_.settings.checkpoints.has_value(); }
  [[nodiscard]] bool is_interrupted() const { return is_interrupted_; }

  /// Has `ended` called once the last checkpoint is stored. If that fails,
  /// so does the job.
  void finish(std::function<void()> ended) { ended_ = std::move(ended); }
  /// False if there was nothing to do.
  bool advance();

 private:
  void begin(Restorer::Outcome outcome);
  [[nodiscard]] bool saves_by_itself() const {
    return curator_ && !context_.settings.checkpoints->manual;
  }

  wire::Context context_;
  checkpoint::Disk* disk_;
  Registry& registry_;
  Sequencer& sequencer_;
  Counters& counters_;
  std::optional<Restorer> restorer_;
  std::optional<Curator> curator_;

  std::optional<wire::Joined> joined_;  // Once the job has begun.
  std::vector<std::pair<wire::WorkerIndex, wire::Ticket>> joining_;
  std::string remembered_;
  bool has_changed_ = false;  // Since the last save began.
  bool is_due_ = false;
  bool is_interrupted_ = false;
  wire::Duration since_save_{};
  wire::Duration since_interrupt_{};
  std::function<void()> ended_;
};

}  // namespace shardwell::server
