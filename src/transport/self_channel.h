#pragma once

#include <utility>

#include "transport/channel.h"
#include "wire/frame.h"

namespace shardwell::transport {

/// Carries a rank's messages to itself.
class SelfChannel final : public Channel {
 public:
  explicit SelfChannel(wire::Rank self) : self_(self) {}

  void send(wire::Rank /*to*/, const wire::Message& message) override {
    wire::encode(message, queued_);
  }

  bool flush() override { return false; }

  bool receive(const MessageHandler& deliver) override {
    if (queued_.empty()) return false;
    delivering_.clear();
    std::swap(queued_, delivering_);
    wire::decode_all(delivering_, [&](wire::Message&& m) { deliver(self_, std::move(m)); });
    return true;
  }

  [[nodiscard]] std::size_t backlog() const override { return queued_.size(); }

 private:
  wire::Rank self_;
  wire::Bytes queued_;
  wire::Bytes delivering_;
};

}  // namespace shardwell::transport
