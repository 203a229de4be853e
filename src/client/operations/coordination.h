#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "client/operations/operation.h"

// The operations that move no parameters: collectives, queues, counters, checkpoints, statistics.

namespace shardwell::client {

/// A barrier, all-reduce or broadcast, in rounds small enough for ps 0 to hold one per worker.
class CollectiveOperation final : public Operation {
 public:
  CollectiveOperation(const wire::Collective& collective, std::span<std::byte> data)
      : Operation(Ordering::exclusive), collective_(collective), rest_(data) {}

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::Collective collective_;
  std::span<std::byte> rest_;
};

/// An all-gather, in rounds whose answers to all workers fit ps 0's budget.
class AllGatherOperation final : public Operation {
 public:
  explicit AllGatherOperation(std::span<const std::byte> data)
      : Operation(Ordering::exclusive), rest_(data) {}

  [[nodiscard]] std::vector<wire::Bytes>& parts() { return parts_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  std::span<const std::byte> rest_;
  std::vector<wire::Bytes> parts_;
};

class QueueOperation final : public Operation {
 public:
  explicit QueueOperation(wire::QueueCall call)
      : Operation(Ordering::exclusive), call_(std::move(call)) {}

  [[nodiscard]] wire::QueueAnswer& answer() { return answer_; }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), std::move(call_)); }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::QueueCall call_;
  wire::QueueAnswer answer_;
};

class WatchCheckpointsOperation final : public Operation {
 public:
  WatchCheckpointsOperation() : Operation(Ordering::exclusive) {}

  [[nodiscard]] const wire::CheckpointStatus& answer() const { return answer_; }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), wire::WatchCheckpoints{}); }
  void receive(ClientState& /*state*/, wire::PsIndex /*from*/,
               const wire::Reply::Body& reply) override {
    answer_ = expect<wire::CheckpointStatus>(reply);
    finish();
  }

  wire::CheckpointStatus answer_;
};

/// Asks ps 0 for the step and the program's bytes: those of the resumed checkpoint, or the current
/// ones.
class ResumePointOperation final : public Operation {
 public:
  explicit ResumePointOperation(wire::GetResumePoint join)
      : Operation(Ordering::exclusive), join_(join) {}

  [[nodiscard]] Resumed& resumed() { return resumed_; }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), join_); }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::GetResumePoint join_;
  Resumed resumed_;
};

class CheckpointOperation final : public Operation {
 public:
  explicit CheckpointOperation(wire::CheckpointRequest checkpoint)
      : Operation(Ordering::exclusive), checkpoint_(std::move(checkpoint)) {}

  /// The error of a save that failed on standing servers, or empty.
  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::CheckpointRequest checkpoint_;
  std::string fault_;
};

class CounterOperation final : public Operation {
 public:
  explicit CounterOperation(wire::AddToCounter count)
      : Operation(Ordering::exclusive), count_(std::move(count)) {}

  [[nodiscard]] std::int64_t before() const { return before_; }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), count_); }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::AddToCounter count_;
  std::int64_t before_ = 0;
};

class TakeWorkOperation final : public Operation {
 public:
  explicit TakeWorkOperation(wire::TakeWork take)
      : Operation(Ordering::exclusive), take_(std::move(take)) {}

  [[nodiscard]] std::optional<Work> work() const {
    return work_.size() > 0 ? std::optional(work_) : std::nullopt;
  }

 private:
  void start(ClientState& state) override { state.send(0, request_id(), take_); }
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  wire::TakeWork take_;
  Work work_;
};

class ShardStatsOperation final : public Operation {
 public:
  explicit ShardStatsOperation(std::optional<wire::VariableId> only)
      : Operation(Ordering::exclusive), only_(only) {}

  [[nodiscard]] const std::vector<ShardStats>& shards() const { return shards_; }

 private:
  void start(ClientState& state) override;
  void receive(ClientState& state, wire::PsIndex from, const wire::Reply::Body& reply) override;

  std::optional<wire::VariableId> only_;
  std::vector<ShardStats> shards_;
  wire::PsIndex answered_ = 0;
};

/// Stops taking part in steps: until the next commit (`wire::SitOut`), or for good (`wire::Leave`).
class WithdrawOperation final : public Operation {
 public:
  explicit WithdrawOperation(wire::Request::Body how)
      : Operation(Ordering::exclusive), how_(std::move(how)) {}

 private:
  void start(ClientState& state) override;

  wire::Request::Body how_;
};

}  // namespace shardwell::client
