#pragma once

#include "checkpoint/files.h"
#include "server/variables.h"
#include "store/keys.h"

namespace shardwell::server {

/// Fills a ps's new shards from a checkpoint that any number of ps ranks wrote. It reads only the
/// blocks that overlap the shards, one at a time. `keys` is this ps's key range.
void load_shards(checkpoint::Files& files, const checkpoint::Path& path, store::KeyRange keys,
                 Variables& variables);

}  // namespace shardwell::server
