#pragma once

#include <span>

#include "checkpoint/file_system.h"
#include "store/shard_image.h"
#include "wire/messages.h"

namespace shardwell::checkpoint {

/// Writes one ps's shards, in the order of the manifest's variables, and syncs the file. It needs a
/// few MiB of memory, whatever their size.
[[nodiscard]] wire::PartChecksum write_part(FileSystem& files, const Path& path,
                                            std::span<const store::ShardImage> shards);

}  // namespace shardwell::checkpoint
