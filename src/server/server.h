#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "server/coordinator.h"
#include "server/sweeper.h"
#include "server/updater.h"
#include "server/variables.h"
#include "wire/port.h"

namespace shardwell::server {

/// A ps's side of the protocol. Messages go in through `receive`, and actions come out through the
/// port. It has no thread, no clock and no I/O. An exception from any call ends the job.
class Server {
 public:
  explicit Server(const wire::Context& context);

  void receive(wire::Rank from, wire::Request request);
  void receive(wire::Rank from, wire::Directive directive);

  /// Does a bounded amount of work. False if there is none until the next event.
  bool advance();

  /// On ps 0: who is waited for, and by what, if anyone is.
  [[nodiscard]] std::optional<std::string> describe_wait() const;

 private:
  struct PendingRead {
    wire::WorkerIndex worker = 0;
    wire::Ticket ticket = 0;
    wire::Read read;
  };

  Coordinator& coordinator();
  void create(const wire::Create& create);
  void retune(const wire::Retune& retune);
  bool answer_read();
  [[nodiscard]] ShardStats stats() const;

  wire::Context context_;
  std::optional<Coordinator> coordinator_;
  Variables variables_;
  Sweeper sweeper_;
  Updater updater_;
  std::deque<PendingRead> reads_;
  std::uint64_t bytes_out_ = 0;
};

}  // namespace shardwell::server
