#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "shardwell/options.h"

// A job's options, as the protocol needs them.

namespace shardwell::wire {

using Duration = std::chrono::nanoseconds;

[[nodiscard]] inline Duration seconds(double count) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(count));
}
[[nodiscard]] inline double in_seconds(Duration time) {
  return std::chrono::duration<double>(time).count();
}

/// The options on which every client and server of a job agrees.
struct JobSettings {
  Mode mode = Mode::sync;
  std::optional<std::uint32_t> staleness;
  std::uint64_t seed = 0;
  double clip_norm = 0;
  std::uint32_t max_rejections = 50;
  std::uint64_t buffer_bytes = std::uint64_t{64} << 20U;
  std::optional<std::uint64_t> memory_limit{};  ///< Unset: each ps has its own default.
  bool shards_on_gpu = false;                ///< Of tensors. Every rank then has a GPU of its own.
  std::optional<Checkpoints> checkpoints{};  ///< Unset if nothing is saved.
  std::optional<std::string> init_from{};    ///< An absolute path.
  double timeout_seconds = Options{}.timeout;
  bool is_elastic = false;  ///< Whether the job is on standing servers.
  /// In an elastic job, collectives wait until this many workers have joined.
  std::uint32_t expected_workers = 0;
  Compression compression{};
  std::optional<std::string> trace{};  ///< An absolute path.
  bool is_copy = false;     ///< Whether this is an evaluator's private copy of `init_from`.
  bool is_unnamed = false;  ///< Whether this worker of standing servers gave its job no name.

  [[nodiscard]] Duration timeout() const { return seconds(timeout_seconds); }
  [[nodiscard]] bool compresses() const { return compression.kind != Compression::Kind::none; }
  /// Whether the job may begin from a checkpoint.
  [[nodiscard]] bool uses_disk() const { return checkpoints || init_from; }

  /// A worker offers its gradients whenever so many bytes of them are ready.
  [[nodiscard]] std::uint64_t bucket_bytes() const {
    if (shards_on_gpu) return buffer_bytes / 4;  // An NCCL launch costs more than a message.
    return std::min(buffer_bytes / 64, std::uint64_t{1} << 20U);
  }

  // How a ps divides `buffer_bytes`.
  [[nodiscard]] std::uint64_t gradient_budget() const { return buffer_bytes / 2; }
  [[nodiscard]] std::uint64_t reply_budget() const { return buffer_bytes / 4; }
  [[nodiscard]] std::uint64_t collective_budget() const { return buffer_bytes / 8; }
  /// This much for pushes, and as much for pulls.
  [[nodiscard]] std::uint64_t row_budget() const { return buffer_bytes / 16; }

  static auto fields(auto& m) {
    return std::tie(m.mode, m.staleness, m.seed, m.clip_norm, m.max_rejections, m.buffer_bytes,
                    m.memory_limit, m.shards_on_gpu, m.checkpoints, m.init_from, m.timeout_seconds,
                    m.is_elastic, m.expected_workers, m.compression.kind, m.compression.share,
                    m.trace);
  }
};

/// The name of the first option that gives steps another meaning in `a` than in `b`, or null.
[[nodiscard]] inline const char* differing_option(const JobSettings& a, const JobSettings& b) {
  if (a.mode != b.mode) return "mode";
  if (a.staleness != b.staleness) return "staleness";
  if (a.seed != b.seed) return "seed";
  return a.clip_norm != b.clip_norm ? "clip_norm" : nullptr;
}

}  // namespace shardwell::wire
