#pragma once

#include <mpi.h>

#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <vector>

#include "transport/channel.h"
#include "wire/archive.h"

namespace shardwell::transport {

/// Carries messages by MPI send and receive, in batches of whole frames.
///
/// A batch travels in fragments that MPI sends eagerly. A larger message needs a rendezvous, whose
/// reply queues behind the bulk data that goes the other way, so the two directions take turns.
///
/// Lent bytes end a batch, and their whole fragments are sent from where they lie. The padding of
/// that last frame does not travel.
class MpiChannel final : public Channel {
 public:
  /// REQUIRES: nothing else sends point-to-point messages on `comm`.
  explicit MpiChannel(MPI_Comm comm) : comm_(comm) {}

  void send(wire::Rank to, const wire::Message& message) override;
  void lend(wire::Rank to, const wire::Message& message, const wire::Loan& loan) override;
  bool flush() override;
  bool receive(const MessageHandler& deliver) override;
  [[nodiscard]] std::size_t backlog() const override { return backlog_; }

 private:
  struct Batch {
    wire::Rank peer = 0;
    wire::Bytes bytes;
    wire::Loan tail;       // Of an outgoing batch: whole fragments that follow its bytes.
    std::size_t size = 0;  // Of an incoming batch. Its buffer only grows, which saves zeroing it.
    std::vector<MPI_Request> fragments;
  };

  void append(wire::Rank to, const wire::Message& message, wire::Loan tail);
  void post(wire::Rank to, wire::Bytes bytes, wire::Loan tail);
  bool release_sent();
  bool accept_one();

  MPI_Comm comm_;
  std::map<wire::Rank, wire::Bytes> filling_;
  std::map<wire::Rank, std::deque<Batch>> outgoing_;  // No queue is empty.
  std::list<Batch> incoming_;                         // In the order in which they were matched.
  std::vector<wire::Bytes> spare_outgoing_;
  std::list<Batch> spare_incoming_;
  std::size_t backlog_ = 0;
};

}  // namespace shardwell::transport
