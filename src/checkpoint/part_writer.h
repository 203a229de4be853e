#pragma once

#include <span>

#include "checkpoint/files.h"
#include "store/image.h"
#include "wire/messages.h"

namespace shardwell::checkpoint {

/// Writes one ps's shards, in the order of the manifest's variables, and syncs the file. It needs a
/// few MiB of memory, whatever their size.
[[nodiscard]] wire::PartSeal write_part(Files& files, const Path& path,
                                        std::span<const store::Image> shards);

}  // namespace shardwell::checkpoint
