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
struct NcclTransfer {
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

  [[nodiscard]] bool is_collective() const {
    return kind == Kind::reduce_scatter || kind == Kind::all_gather;
  }
};

using NcclTransfers = std::vector<NcclTransfer>;

/// A client's or a server's side of NCCL rounds. Both ends derive each transfer from the round's
/// message, and list them in the same order. The ps handles what it exchanges with its own rank's
/// worker.
class NcclParticipant {
 public:
  NcclParticipant() = default;
  NcclParticipant(const NcclParticipant&) = delete;
  NcclParticipant& operator=(const NcclParticipant&) = delete;
  virtual ~NcclParticipant() = default;

  [[nodiscard]] virtual bool is_ready_for(const NcclRound& /*round*/) const { return true; }
  /// What it queues on `stream` runs before the round's first transfer.
  virtual void begin(const NcclRound& /*round*/, const device::Stream& /*stream*/) {}

  virtual void list_early_sums(const NcclRound& /*round*/, NcclTransfers& /*transfers*/) {}
  virtual void list_reads(const NcclRound& round, NcclTransfers& transfers) = 0;
  virtual void list_pushes(const NcclRound& round, std::size_t wave, NcclTransfers& transfers) = 0;
  /// `stream` runs this after the wave's pushes, and before its returns and the pushes of the wave
  /// after the next.
  virtual void compute(const NcclRound& /*round*/, std::size_t /*wave*/,
                       const device::Stream& /*stream*/) {}
  virtual void list_returns(const NcclRound& round, std::size_t wave, NcclTransfers& transfers) = 0;

  /// All of the round is queued on this rank's GPU, and will have run at the fence.
  virtual void note_queued(const NcclRound& /*round*/, const device::Fence& /*end*/) {}
  /// All of it has run. Rounds end in order, and only those of early sums overlap with later ones.
  virtual void end(const NcclRound& round) = 0;
};

/// The elements of a shard that a slice covers. There may be none.
[[nodiscard]] inline store::ElementRange covered(const NcclRound::Slice& slice,
                                                 store::ElementRange shard) {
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
