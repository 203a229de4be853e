#pragma once

#include <memory>
#include <span>

#include "device/gpu.h"
#include "transport/world.h"
#include "wire/party.h"

namespace shardwell::transport {

/// One NCCL communicator over all ranks. No call waits for another rank. Destroying it aborts
/// whatever is under way.
class Nccl {
 public:
  Nccl() = default;
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  Nccl(Nccl&&) = delete;
  Nccl& operator=(Nccl&&) = delete;
  virtual ~Nccl() = default;

  /// Whether all that was posted is on its stream. Until then nothing more may be posted, nor
  /// queued on that stream. Throws if a transfer has failed.
  [[nodiscard]] virtual bool is_ready() = 0;

  /// Posts transfers as one group, in which all make progress together. None is a `copy`.
  virtual void post(std::span<const wire::Transfer> transfers, const device::Stream& stream) = 0;
};

/// Loads NCCL, or takes the one that the process has. Throws a device error that says why it
/// cannot.
void load_nccl();

/// Collective. Connects all ranks that will talk, so that no step has to.
[[nodiscard]] std::unique_ptr<Nccl> open_nccl(World& world, const wire::Roster& roster,
                                              device::Gpu& gpu);

}  // namespace shardwell::transport
