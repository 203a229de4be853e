#pragma once

#include "checkpoint/file_system.h"
#include "server/variables.h"
#include "store/table/keys.h"

namespace shardwell::server {

/// Fills a ps's new shards from a checkpoint that any number of ps ranks wrote. It reads only the
/// blocks that overlap the shards, one at a time. `keys` is this ps's key range.
void load_shards(checkpoint::FileSystem& files, const checkpoint::Path& path, store::KeyRange keys,
                 ServedVariables& variables);

}  // namespace shardwell::server
