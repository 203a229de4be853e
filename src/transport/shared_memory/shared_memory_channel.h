#pragma once

#include <cstddef>
#include <map>

#include "transport/channel.h"
#include "transport/shared_memory/doorbell.h"
#include "transport/shared_memory/ring_buffer.h"

namespace shardwell::transport {

/// Carries messages between the ranks of one host, through ring buffers in their shared window and
/// without MPI calls. A message may be larger than a ring.
class SharedMemoryChannel final : public Channel {
 public:
  /// Adds a peer. The rings' memory and its doorbell outlive the channel.
  void connect(wire::Rank peer, RingBuffer to, RingBuffer from, Doorbell& bell);

  void send(wire::Rank to, const wire::Message& message) override;
  bool flush() override;
  bool receive(const MessageHandler& deliver) override;
  [[nodiscard]] std::size_t backlog() const override { return backlog_; }

 private:
  struct Peer {
    RingBuffer to;
    RingBuffer from;
    Doorbell* bell;
    wire::Bytes outbox{};
    bool has_only_a_commit = false;  // In the outbox.
    std::size_t sent = 0;            // Of the outbox.
    wire::Bytes inbox{};             // An incomplete frame.
  };

  std::map<wire::Rank, Peer> peers_;
  std::size_t backlog_ = 0;
};

}  // namespace shardwell::transport
