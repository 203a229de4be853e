#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "shardwell/options.h"
#include "wire/messages.h"
#include "wire/settings.h"
#include "wire/spec_fields.h"

namespace shardwell::runtime {

/// The GPUs and the NCCL that a rank has found. It looks only for what its options allow.
struct GpuInventory {
  std::vector<std::string> gpus;  ///< Ids that are equal on all ranks that see the same GPU.
  std::vector<int> ordinals;
  std::string why_no_gpu;
  std::string why_no_nccl;           ///< Empty if it has NCCL, or is alone.
  std::vector<std::string> cards{};  ///< Of each GPU, where known. Equal within a host only.

  static auto fields(auto& m) {
    return std::tie(m.gpus, m.ordinals, m.why_no_gpu, m.why_no_nccl, m.cards);
  }
};

/// What each rank tells all others at start-up, after its protocol version.
struct RankHello {
  std::uint32_t host = 0;
  std::string host_name;
  std::optional<Role> role{};
  Ps ps{};
  wire::JobSettings settings{};
  Transport transport = Transport::automatic;
  Device device = Device::cpu;
  std::optional<std::size_t> buffer_bytes{};
  std::optional<std::size_t> window_bytes{};
  std::optional<std::string> out{};  ///< An absolute path.
  GpuInventory inventory{};
  std::optional<wire::Abort> failure{};
  std::int32_t evaluators = 0;

  static auto fields(auto& m) {
    return std::tie(m.host, m.host_name, m.role, m.ps.kind, m.ps.count, m.settings, m.transport,
                    m.device, m.buffer_bytes, m.window_bytes, m.out, m.inventory, m.failure,
                    m.evaluators);
  }
};

}  // namespace shardwell::runtime
