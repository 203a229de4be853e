#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "train/run_state.h"

namespace shardwell::train {

/// Ranks a job's epochs by one metric, and tells when to stop. Epochs are numbered from 1.
class EarlyStopping {
 public:
  using Epochs = std::span<const RunState::Epoch>;

  /// Throws a usage error unless `known`, the metrics of any epoch, has `monitor`. Without
  /// `patience` it never stops a job.
  EarlyStopping(const Metrics& known, const std::string& monitor,
                std::optional<std::uint64_t> patience);

  [[nodiscard]] bool is_better(const RunState::Epoch& one, const RunState::Epoch& other) const;
  /// The first that no other heartbeats, or 0 if there are none.
  [[nodiscard]] std::size_t best_of(Epochs epochs) const;
  [[nodiscard]] bool should_stop(Epochs epochs) const {
    return patience_ && epochs.size() - best_of(epochs) >= *patience_;
  }

 private:
  std::size_t place_;
  std::optional<std::uint64_t> patience_;
};

}  // namespace shardwell::train
