#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "shardwell/worker.h"

namespace shardwell::train {

/// One epoch's figures by name, in the order in which they are shown.
using Metrics = std::vector<std::pair<std::string, double>>;

struct Summary {
  std::uint64_t steps = 0;
  std::uint64_t samples = 0;
  std::uint64_t train_rows = 0;
  std::uint64_t validation_rows = 0;
  double samples_per_second = 0;
  std::vector<ShardStats> shards{};
};

/// "loss 0.4312  accuracy 0.8467"
[[nodiscard]] std::string describe(const Metrics& metrics);

/// "2 workers, 1 ps, sync, one-sided, cpu (avx512)"
[[nodiscard]] std::string describe(const Worker& worker);

void write_history(const std::filesystem::path& path, const std::vector<Metrics>& epochs);
void write_summary(const std::filesystem::path& path, const Worker& worker, const Summary& summary);

}  // namespace shardwell::train
