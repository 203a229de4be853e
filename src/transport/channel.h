#pragma once

#include <cstddef>
#include <functional>

#include "transport/shared_memory/doorbell.h"
#include "wire/port.h"

namespace shardwell::transport {

/// Takes a message whose spans are valid only during the call. It may send, and must not throw.
using MessageHandler = std::function<void(wire::Rank from, wire::Message&& message)>;

/// Carries messages, in order, to and from some of the job's ranks. No call blocks.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  /// Sets the doorbell to ring, for a channel that receives on another thread.
  virtual void report_to(Doorbell& /*bell*/) {}

  /// Queues a copy. What is queued for one rank between two flushes travels together.
  virtual void send(wire::Rank to, const wire::Message& message) = 0;
  /// As `Port::lend`.
  virtual void lend(wire::Rank to, const wire::Message& message, const wire::Loan& /*loan*/) {
    send(to, message);
  }

  /// Sends queued bytes. Returns false if none could be sent.
  virtual bool flush() = 0;

  /// Delivers the messages that have arrived. Returns false if there were none.
  virtual bool receive(const MessageHandler& deliver) = 0;

  /// The bytes that are queued or leaving.
  [[nodiscard]] virtual std::size_t backlog() const = 0;
};

}  // namespace shardwell::transport
