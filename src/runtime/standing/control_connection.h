#pragma once

#include <span>
#include <string>
#include <vector>

#include "cluster/address.h"
#include "transport/socket/event_loop.h"

// The client side of calls to standing servers. Each error names the server.

namespace shardwell::runtime {

/// A connection to a standing server, which has sent its hello and waits for one call.
class ControlConnection {
 public:
  ControlConnection(transport::EventLoop& event_loop, const cluster::HostPort& address,
                    wire::Duration timeout = std::chrono::seconds(10));

  [[nodiscard]] const wire::ServerHello& hello() const { return hello_; }
  /// "ps 1 (at n07:7070)"
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Makes the call. A refusal is thrown with the server's own message.
  template <class Answer>
  Answer ask(const wire::ServerCall& call) try {
    connection_.send_call(call);
    return connection_.await<Answer>();
  } catch (const Error& error) {
    if (error.category() != ErrorCategory::peer_lost) throw;
    throw Error(error.category(), name_ + ": " + error.what());
  }

  /// Hands the connection over, to carry a job's messages.
  [[nodiscard]] transport::Connection release() && { return std::move(connection_); }

 private:
  transport::Connection connection_;
  wire::ServerHello hello_;
  std::string name_;
};

/// Connects to every ps, in ps order. The `given` addresses may have any order, and need not be
/// all.
[[nodiscard]] std::vector<ControlConnection> call_cluster(
    transport::EventLoop& event_loop, std::span<const cluster::HostPort> given,
    wire::Duration timeout = std::chrono::seconds(10));

/// Stops every server that can be reached, ps 0 first. Then throws the first error, if there was
/// one. A job that cannot be saved keeps the others running.
void stop_cluster(transport::EventLoop& event_loop, std::span<const cluster::HostPort> given);

}  // namespace shardwell::runtime
