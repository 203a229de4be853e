#pragma once

#include <functional>

#include "checkpoint/format.h"

// The file `records` of a checkpoint, which has the content of the manifest's record queues. It
// exists only if they have any.

namespace shardwell::checkpoint {

void write_records(FileSystem& files, const Path& checkpoint, const Manifest& manifest);

/// Calls `take` with each record in order, and the place of its queue. Throws `CorruptCheckpoint`.
void read_records(FileSystem& files, const Path& checkpoint, const Manifest& manifest,
                  const std::function<void(std::size_t queue, StoredRecord record)>& take);

inline void verify_records(FileSystem& files, const Path& checkpoint, const Manifest& manifest) {
  read_records(files, checkpoint, manifest,
               [](std::size_t /*queue*/, const StoredRecord& /*record*/) {});
}

}  // namespace shardwell::checkpoint
