#include "transport/socket/connection.h"

#include "transport/socket/socket_session.h"

namespace shardwell::transport {

Connection::~Connection() {
  if (session_) session_->abandon();
}

void Connection::set_timeout(wire::Duration timeout) { session_->set_timeout(timeout); }

void Connection::report_to(Doorbell& bell) { session_->report_to(bell); }

void Connection::send_call(const wire::ServerCall& call) { session_->send_call(call); }

std::optional<wire::ServerCall> Connection::poll_call() { return session_->take_call(false); }

wire::ServerCall Connection::await_call() {
  wire::ServerCall call = session_->take_call(true).value();
  if (const auto* abort = std::get_if<wire::Abort>(&call)) throw abort->error();
  return call;
}

void Connection::queue(const wire::Message& message, std::span<const std::byte> tail) {
  session_->queue(message, tail);
}

void Connection::flush() { session_->flush(); }

std::span<const std::byte> Connection::take_frames() { return session_->take_frames(); }

std::size_t Connection::backlog() const { return session_->backlog(); }

}  // namespace shardwell::transport
