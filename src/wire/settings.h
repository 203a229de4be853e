#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "shardwell/options.h"

namespace shardwell::wire {

/// The options on which every client and server of a job agrees.
struct Settings {
  Mode mode = Mode::sync;
  std::optional<std::uint32_t> staleness;
  std::uint64_t seed = 0;
  double clip_norm = 0;
  std::uint32_t max_rejections = 50;
  std::uint64_t buffer_bytes = std::uint64_t{64} << 20U;
  std::optional<std::uint64_t> memory_limit{};  ///< Unset: each ps has its own default.
  bool shards_on_gpu = false;  ///< Of tensors. Every rank then has a GPU of its own.

  // How a ps divides `buffer_bytes`.
  [[nodiscard]] std::uint64_t gradient_budget() const { return buffer_bytes / 2; }
  [[nodiscard]] std::uint64_t reply_budget() const { return buffer_bytes / 4; }
  [[nodiscard]] std::uint64_t collective_budget() const { return buffer_bytes / 8; }
  [[nodiscard]] std::uint64_t row_budget() const {
    return buffer_bytes / 16;
  }  ///< Of pushes, and of pulls.

  static auto fields(auto& m) {
    return std::tie(m.mode, m.staleness, m.seed, m.clip_norm, m.max_rejections, m.buffer_bytes,
                    m.memory_limit, m.shards_on_gpu);
  }
};

}  // namespace shardwell::wire
