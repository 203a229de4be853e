#include "runtime/bootstrap/settings.h"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "runtime/bootstrap/collective.h"

namespace shardwell::runtime {

constexpr double kMostSeconds = 1e9;

bool is_timeout(double seconds) { return seconds >= 1 && seconds <= kMostSeconds; }

std::optional<std::string> absolute_path(const std::optional<std::string>& path,
                                         std::string_view option) {
  if (!path) return std::nullopt;
  std::error_code error;
  std::string whole = std::filesystem::absolute(*path, error);
  require(!error && !path->empty() && path->find('\0') == std::string::npos,
          fmt::format("the option {} is not a path: \"{}\"", option, *path));
  return whole;
}

wire::JobSettings settings_of(const Options& options) {
  constexpr std::size_t kLeastBuffer = std::size_t{1} << 20U;
  const Mode mode = options.mode.value_or(Mode::sync);
  require(!options.staleness || mode == Mode::async,
          "a staleness bound needs async mode: in sync mode no worker is ever ahead");
  require(options.staleness.value_or(0) >= 0, "the staleness bound must be at least 0");
  require(std::isfinite(options.clip_norm) && options.clip_norm >= 0,
          fmt::format("clip_norm must be finite and at least 0, not {}", options.clip_norm));
  require(options.max_rejections >= 1, "max_rejections must be at least 1");
  const std::uint64_t buffer_bytes =
      options.buffer_bytes.value_or(wire::JobSettings{}.buffer_bytes);
  require(buffer_bytes >= kLeastBuffer,
          fmt::format("buffer_bytes must be at least 1 MiB, not {}", buffer_bytes));
  require(is_timeout(options.timeout),
          fmt::format("the timeout must be from 1 to 1e9 seconds, not {}", options.timeout));
  require(options.compression.share > 0 && options.compression.share <= 1,
          fmt::format("the share of top-k must be above 0 and at most 1, not {}",
                      options.compression.share));
  const Checkpoints& checkpoints = options.checkpoints;
  require(checkpoints.keep >= 1, "at least 1 checkpoint must be kept");
  require(checkpoints.every_seconds == Checkpoints::kAdaptive ||
              (checkpoints.every_seconds >= 0 && checkpoints.every_seconds <= kMostSeconds),
          fmt::format("every_seconds must be from 0 to 1e9, not {}", checkpoints.every_seconds));
  return {mode,
          options.staleness,
          options.seed,
          options.clip_norm,
          static_cast<std::uint32_t>(options.max_rejections),
          buffer_bytes,
          options.memory_limit,
          false,
          options.out ? std::optional(checkpoints) : std::nullopt,
          absolute_path(options.init_from, "init_from"),
          options.timeout,
          false,
          0,
          options.compression,
          absolute_path(options.trace, "trace")};
}

}  // namespace shardwell::runtime
