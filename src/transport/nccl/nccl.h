#pragma once

#include <memory>
#include <span>

#include "device/gpu.h"
#include "transport/process_group.h"
#include "wire/nccl_participant.h"

namespace shardwell::transport {

/// One NCCL communicator over all ranks. No call waits for another rank. Destroying it aborts
/// whatever is under way.
class Nccl {
 public:
  Nccl() = default;
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  virtual ~Nccl() = default;

  /// Whether all posted transfers are enqueued on their stream. Until then nothing else may be
  /// posted or enqueued there. Throws if a transfer has failed.
  [[nodiscard]] virtual bool is_ready() = 0;

  /// Posts transfers, none of which is a `copy`. Each pair of ranks must post theirs in the same
  /// order. Some may be posted only by later calls of `is_ready`.
  virtual void post(std::span<const wire::NcclTransfer> transfers,
                    const device::Stream& stream) = 0;
};

/// Loads NCCL, or takes the one that the process has. Throws a device error that says why it
/// cannot.
void load_nccl();

/// Collective, and without a deadline. Connects all ranks that will talk, though NCCL may open
/// more channels when it first meets a larger size.
[[nodiscard]] std::unique_ptr<Nccl> open_nccl(ProcessGroup& world, const wire::Roster& roster,
                                              device::Gpu& gpu);

}  // namespace shardwell::transport
