#pragma once

#include "checkpoint/files.h"
#include "server/variables.h"
#include "store/keys.h"

namespace shardwell::server {

/// Fills a ps's new shards from a checkpoint that any number of ps ranks wrote. It reads only the
/// blocks that reach into them, one at a time. `keys` are those of this ps's rows.
void load_shards(checkpoint::Files& files, const checkpoint::Path& path, store::KeyRange keys,
                 Variables& variables);

}  // namespace shardwell::server
