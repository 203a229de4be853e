#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/gpu.h"
#include "wire/messages.h"

// The interface between the protocol and NCCL.

namespace shardwell::wire {

/// One copy between GPUs, as this rank posts it.
struct Transfer {
  enum class Kind : std::uint8_t {
    send,
    receive,
    copy,            ///< Within this rank.
    reduce_scatter,  ///< Sums floats over all ranks. `bytes` is one rank's share.
    all_gather,      ///< `bytes` is one rank's share.
  };

  Kind kind = Kind::send;
  const void* from = nullptr;
  void* to = nullptr;
  std::uint64_t bytes = 0;
  Rank peer = 0;
};

using Transfers = std::vector<Transfer>;

/// A client's or a server's side of NCCL rounds. Both ends derive each transfer from the round's
/// message, and list them in the same order. The ps handles what it exchanges with its own rank's
/// worker.
class Party {
 public:
  Party() = default;
  Party(const Party&) = delete;
  Party& operator=(const Party&) = delete;
  Party(Party&&) = delete;
  Party& operator=(Party&&) = delete;
  virtual ~Party() = default;

  [[nodiscard]] virtual bool is_ready_for(const Round& /*round*/) const { return true; }
  /// What it queues on `stream` runs before the round's first transfer.
  virtual void begin(const Round& /*round*/, const device::Stream& /*stream*/) {}

  virtual void list_reads(const Round& round, Transfers& transfers) = 0;
  virtual void list_pushes(const Round& round, std::size_t wave, Transfers& transfers) = 0;
  /// `stream` runs this after the wave's pushes, and before its returns and the pushes of the wave
  /// after the next.
  virtual void compute(const Round& /*round*/, std::size_t /*wave*/,
                       const device::Stream& /*stream*/) {}
  virtual void list_returns(const Round& round, std::size_t wave, Transfers& transfers) = 0;

  /// All of the round has run on this rank's GPU.
  virtual void end(const Round& round) = 0;
};

/// The elements of a shard that a slice covers. There may be none.
[[nodiscard]] inline store::Range covered(const Round::Slice& slice, store::Range shard) {
  return {std::min(shard.end, shard.begin + slice.begin),
          std::min(shard.end, shard.begin + slice.end)};
}

/// On this path an address is a pointer to its owner's GPU memory.
[[nodiscard]] inline Address address_of(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory);
}
template <class T>
[[nodiscard]] T* pointer_at(Address address) {
  return reinterpret_cast<T*>(address.value());  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace shardwell::wire
