#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "serving/http.h"
#include "serving/served_model.h"

namespace shardwell::serving {

/// Counts what a server does, for Prometheus. Threads may share it.
class ServerMetrics {
 public:
  std::atomic<std::uint64_t> rows = 0;
  std::atomic<std::uint64_t> loads = 0;
  std::atomic<std::uint64_t> failed_loads = 0;

  void record(Status status, std::chrono::duration<double> elapsed);

  /// In the text format. `model` may be null.
  [[nodiscard]] std::string text(const ServedModel* model) const;

 private:
  static constexpr std::array kBounds{1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.1, 1.0};

  mutable std::mutex mutex_;
  std::map<Status, std::uint64_t> responses_;
  std::array<std::uint64_t, kBounds.size()> within_{};
  std::uint64_t count_ = 0;
  double seconds_ = 0;
};

}  // namespace shardwell::serving
