#pragma once

#include <cstddef>
#include <vector>

#include "transport/channel.h"
#include "wire/archive.h"

namespace shardwell::transport {

/// Carries a rank's messages to itself. One with a loan is delivered as it is, without a copy.
class SelfChannel final : public Channel {
 public:
  explicit SelfChannel(wire::Rank self) : self_(self) {}

  void send(wire::Rank to, const wire::Message& message) override;
  void lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) override;
  bool flush() override { return false; }
  bool receive(const MessageHandler& deliver) override;
  [[nodiscard]] std::size_t backlog() const override {
    return queued_.frames.size() + queued_.bytes_lent;
  }

 private:
  struct Lent {
    std::size_t follows = 0;  // So many bytes of frames.
    wire::Message message;
    wire::Loan loan;
  };

  struct Queue {
    wire::Bytes frames;
    std::vector<Lent> lent;
    std::size_t bytes_lent = 0;
  };

  wire::Rank self_;
  Queue queued_;
  Queue delivering_;
};

}  // namespace shardwell::transport
