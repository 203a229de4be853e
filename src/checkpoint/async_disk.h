#pragma once

#include <cstdint>
#include <exception>
#include <functional>

#include "checkpoint/file_system.h"

namespace shardwell::checkpoint {

/// A ps's checkpoint folder, with background I/O. The runtime implements it with a thread, and the
/// simulator on a virtual clock.
class AsyncDisk {
 public:
  using Work = std::function<void(FileSystem& files)>;
  /// Gets what the work threw, or null. An exception from it ends the job.
  using Done = std::function<void(const std::exception_ptr& failure)>;

  AsyncDisk() = default;
  AsyncDisk(const AsyncDisk&) = delete;
  AsyncDisk& operator=(const AsyncDisk&) = delete;
  virtual ~AsyncDisk() = default;

  /// The job's folder of checkpoints, as this rank reaches it. Empty if it saves none.
  [[nodiscard]] virtual const Path& folder() const = 0;
  /// A random id of this run.
  [[nodiscard]] virtual std::uint64_t token() const = 0;
  /// For work on ps 0: throws a storage error if another run has taken the folder.
  virtual void check_lease() const = 0;

  /// Runs `work` in the background, after all earlier work. `done` is called later, on the server's
  /// thread.
  virtual void start(Work work, Done done) = 0;
  /// Has this folder removed when the job ends, after all work.
  virtual void remove_at_end(Path folder) = 0;
};

}  // namespace shardwell::checkpoint
