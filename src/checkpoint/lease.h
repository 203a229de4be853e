#pragma once

#include <chrono>
#include <cstdint>

#include "checkpoint/file_system.h"

namespace shardwell::checkpoint {

/// A run's exclusive lease on a folder of checkpoints. It needs no file locks, which cluster file
/// systems often lack.
///
/// The holder is the run that created the file `lease-N` with the highest N, and it rewrites that
/// file every second. The lease expires when its process is gone or, seen from another host, when
/// the file stops changing. A successor creates `lease-N+1`, which only one can do.
class Lease {
 public:
  static constexpr std::chrono::seconds kRenewal{1};
  static constexpr std::chrono::seconds kExpiry{10};

  /// Creates the folder if need be. Throws a usage error if it cannot be written, or if a live run
  /// holds it. The second argument is how long a lease from another host is watched.
  explicit Lease(Path folder, std::chrono::milliseconds expiry = kExpiry);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  [[nodiscard]] std::uint64_t token() const { return token_; }

  /// Call it every `kRenewal`.
  void renew();

  /// Throws a storage error if another run has taken over, as it may while this one is suspended.
  void check() const;

  /// Whether the folder, as this process sees it, is held under this token.
  [[nodiscard]] static bool is_held(const Path& folder, std::uint64_t token);

 private:
  [[nodiscard]] bool write(int flags) const;

  Path folder_;
  std::uint64_t token_;
  std::uint64_t number_ = 0;
  std::uint64_t heartbeat_ = 0;
};

}  // namespace shardwell::checkpoint
