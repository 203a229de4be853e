#pragma once

#include <map>
#include <string>

#include "transport/channel.h"
#include "transport/socket/connection.h"

namespace shardwell::transport {

/// Carries messages over connections that come and go. When one breaks, its last message is an
/// `Abort` that says why, and what is sent to its rank from then on is dropped.
class SocketChannel final : public Channel {
 public:
  /// `prefix` goes before the reason in such an `Abort`.
  void add(wire::Rank rank, Connection connection, std::string prefix);
  /// For every connection, from now on.
  void report_to(Doorbell& bell) override;
  [[nodiscard]] bool has(wire::Rank rank) const { return peers_.contains(rank); }
  void send_to_all(const wire::Message& message);

  void send(wire::Rank to, const wire::Message& message) override { lend(to, message, {}); }
  void lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) override;
  bool flush() override;
  bool receive(const MessageHandler& deliver) override;
  [[nodiscard]] std::size_t backlog() const override;

 private:
  struct Peer {
    Connection connection;
    std::string prefix;
    bool has_queued = false;
  };

  std::map<wire::Rank, Peer> peers_;
  Doorbell* bell_ = nullptr;
};

}  // namespace shardwell::transport
