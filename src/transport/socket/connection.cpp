#include "transport/socket/connection.h"

#include <utility>

namespace shardwell::transport {

Connection::~Connection() {
  if (!box_) return;
  {
    const std::scoped_lock lock(box_->mutex);
    box_->bell = nullptr;
    box_->is_abandoned = true;
  }
  box_->nudge();
}

void Connection::set_timeout(wire::Duration timeout) {
  const std::scoped_lock lock(box_->mutex);
  box_->timeout = timeout;
}

void Connection::report_to(Doorbell& bell) {
  const std::scoped_lock lock(box_->mutex);
  box_->bell = &bell;
}

void Connection::send_call(const wire::ServerCall& call) {
  {
    const std::scoped_lock lock(box_->mutex);
    wire::encode_call(call, box_->outbox);
  }
  flush();
}

std::optional<wire::ServerCall> Connection::poll_call() {
  const std::scoped_lock lock(box_->mutex);
  if (box_->whole == 0) return box_->fault ? throw Error(*box_->fault) : std::nullopt;
  const std::size_t size = wire::whole_frame_size(box_->inbox);
  wire::ServerCall call = wire::decode_call(std::span(box_->inbox).first(size));
  box_->inbox.erase(box_->inbox.begin(), box_->inbox.begin() + static_cast<std::ptrdiff_t>(size));
  box_->whole -= size;
  return call;
}

wire::ServerCall Connection::await_call() {
  {
    std::unique_lock lock(box_->mutex);
    box_->news.wait(lock, [this] { return box_->whole > 0 || box_->fault; });
  }
  wire::ServerCall call = poll_call().value();
  if (const auto* abort = std::get_if<wire::Abort>(&call)) throw abort->error();
  return call;
}

void Connection::queue(const wire::Message& message) {
  constexpr std::size_t kMostUnread = std::size_t{256} << 20U;
  const std::scoped_lock lock(box_->mutex);
  if (box_->is_stalled && box_->outbox.size() > kMostUnread && !box_->fault) {
    box_->fault = Error(ErrorCategory::peer_lost, "it does not read what it asks for");
  }
  if (!box_->fault) wire::encode(message, box_->outbox);
}

bool Connection::take(wire::Bytes& frames) {
  std::unique_lock lock(box_->mutex);
  if (box_->whole == 0) return box_->fault ? throw Error(*box_->fault) : false;
  const std::size_t whole = std::exchange(box_->whole, 0);
  frames.swap(box_->inbox);
  box_->inbox.assign(frames.begin() + static_cast<std::ptrdiff_t>(whole), frames.end());
  frames.resize(whole);
  lock.unlock();
  if (whole >= ConnectionQueues::kFullInbox) box_->nudge();
  return true;
}

std::size_t Connection::backlog() const {
  const std::scoped_lock lock(box_->mutex);
  return box_->is_stalled || box_->fault ? 0 : box_->outbox.size() + box_->leaving;
}

}  // namespace shardwell::transport
