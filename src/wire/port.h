#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "device/gpu.h"
#include "store/memory_budget.h"
#include "store/task_runner.h"
#include "wire/messages.h"
#include "wire/roster.h"
#include "wire/settings.h"

namespace shardwell::wire {

/// Zeroed memory, aligned to a cache line, that lives as long as the port that gave it.
struct Region {
  std::byte* data = nullptr;
  Address address;
};

/// The bulk bytes that are a message's last field, lent to the port so that it need not copy them.
/// They must stay as they are until the message has arrived, or the port has released `owner`.
/// With no bytes, nothing is lent.
struct Loan {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner{};
};

/// The interface through which a client or a server communicates. No call blocks or calls back at
/// once. `transport::Endpoint` implements it, and so does the simulator.
class Port {
 public:
  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  /// Queues a copy of `message`. Messages from one rank to another, or to itself, arrive in order.
  virtual void send(Rank to, const Message& message) = 0;
  /// The same, but the port may read the bulk bytes where they lie.
  virtual void lend(Rank to, const Message& message, const Loan& /*loan*/) { send(to, message); }

  /// The bytes that have been queued and have not left yet.
  [[nodiscard]] virtual std::size_t backlog() const = 0;

  /// Memory in this rank's window or, once that is full, memory that only this rank can map.
  [[nodiscard]] virtual Region allocate(std::size_t bytes) = 0;

  /// Gives the pages of a region of `bytes` back to the system. No `get` may ever read that region.
  virtual void discard(const Region& /*region*/, std::size_t /*bytes*/) {}
  /// Makes a discarded region usable again. False if there is no room.
  [[nodiscard]] virtual bool reclaim(const Region& /*region*/, std::size_t /*bytes*/) {
    return true;
  }

  /// The host whose other ranks map what `allocate` gave, if there are such ranks.
  [[nodiscard]] virtual std::optional<HostId> host_sharing(Address /*own*/) const {
    return std::nullopt;
  }

  /// Whether `peer` can map this rank's memory at an address that `allocate` gave.
  [[nodiscard]] virtual bool is_mapped_by(Rank /*peer*/, Address /*own*/) const { return false; }

  /// Whether all ranks of the job share memory, so that bulk data need not travel.
  [[nodiscard]] virtual bool is_all_shared() const { return false; }

  /// Where `bytes` at `address` of the owner's memory appear in this process, or null.
  [[nodiscard]] virtual std::byte* map(Rank owner, Address address, std::size_t bytes) const = 0;

  /// Maps whole pages of a window of this host a second time, over `pages` of a `PageBuffer`. If it
  /// returns false, that buffer is fit only to be destroyed.
  [[nodiscard]] virtual bool alias(Rank /*owner*/, Address /*address*/,
                                   std::span<std::byte> /*pages*/) {
    return false;
  }

  /// Whether `get` can read an address that does not map.
  [[nodiscard]] virtual bool can_get(Rank owner, Address address, std::size_t bytes) const = 0;

  /// Starts copying from a window. A write to the source before `done` is called tears the copy.
  virtual void get(Rank owner, Address address, std::span<std::byte> into,
                   std::function<void()> done) = 0;

  /// Tells the user something that is not an error.
  virtual void notice(std::string_view text) = 0;
};

/// What a client or a server knows of its job. Everything that it refers to outlives them.
struct JobContext {
  Port& port;
  const Roster& roster;
  const JobSettings& settings;
  Rank self = 0;
  store::TaskRunner& threads;
  device::Gpu* gpu = nullptr;
  store::MemoryBudget::Total* memory_of_all_jobs = nullptr;  ///< On a standing server.

  /// Whether a step can be queued on the GPUs behind its backward pass, and be rejected there.
  [[nodiscard]] bool can_veto_on_gpus() const {
    return settings.shards_on_gpu && settings.mode == Mode::sync && roster.is_all_colocated();
  }

  /// Whether a step can be a reduce-scatter and an all-gather.
  [[nodiscard]] bool has_collectives() const { return can_veto_on_gpus() && roster.size() > 1; }

  /// Whether workers offer gradients before they commit. Top-k cannot take a selection back.
  [[nodiscard]] bool streams_gradients() const {
    if (settings.shards_on_gpu) return has_collectives();
    return settings.mode == Mode::sync && !port.is_all_shared() &&
           settings.compression.kind != Compression::Kind::top_k;
  }

  /// Among how many workers a ps divides its budgets. All ranks must agree on it.
  [[nodiscard]] std::size_t budget_shares() const {
    return settings.is_elastic ? 64 : roster.workers().size();
  }

  void reply(WorkerIndex worker, RequestId request_id, Reply::Body body,
             const Loan& loan = {}) const {
    port.lend(roster.workers().at(worker), Reply{request_id, std::move(body)}, loan);
  }

  void tell_every_ps(ControlMessage control) const {
    const Message message(std::move(control));
    for (const Rank rank : roster.ps()) port.send(rank, message);
  }
};

/// The address `bytes` further on.
[[nodiscard]] inline Address advanced(Address address, std::uint64_t bytes) {
  return address ? Address(*address + bytes) : std::nullopt;
}

}  // namespace shardwell::wire
