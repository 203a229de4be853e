#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "checkpoint/format.h"

// A job's folder `checkpoints`. A checkpoint is written into a temporary folder, its draft, which
// is renamed to "00000007-step-1200" or the like once all of it is stored.

namespace shardwell::checkpoint {

[[nodiscard]] inline Path folder_in(const Path& out) { return out / "checkpoints"; }

/// `token` is that of the job's lease, and `number` counts its saves.
[[nodiscard]] std::string draft_name(std::uint64_t token, std::uint64_t number);

/// The folder in which a ps keeps its layers while the job runs.
[[nodiscard]] std::string chain_name(std::uint64_t token, std::size_t ps);

/// The checkpoints in a folder, newest first.
[[nodiscard]] std::vector<Path> checkpoints_in(FileSystem& files, const Path& folder);

/// Of one that `checkpoints_in` has listed. Each save has the next.
[[nodiscard]] std::uint64_t serial_of(const Path& checkpoint);
[[nodiscard]] std::uint64_t step_of(const Path& checkpoint);

/// What a user's path stands for, newest first: a checkpoint, or those in a job's folder.
[[nodiscard]] std::vector<Path> checkpoints_at(FileSystem& files, const Path& path);

/// Makes a draft whose parts are all stored the newest checkpoint.
void commit(FileSystem& files, const Path& draft, const Manifest& manifest);

/// Gives a damaged checkpoint a name that is neither resumed from nor pruned.
void set_aside(FileSystem& files, const Path& checkpoint);

/// Removes all but the newest checkpoints. If there are to be several, and one damaged layer could
/// spoil them all, the newest that shares no layer with the last stays too.
void prune(FileSystem& files, const Path& folder, std::size_t keep);

/// Removes the drafts and chains of other runs.
void sweep_drafts(FileSystem& files, const Path& folder, std::uint64_t token);

}  // namespace shardwell::checkpoint
