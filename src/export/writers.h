#pragma once

#include <cstdint>
#include <filesystem>

#include "export/contents.h"

// Streams a checkpoint into files of other formats. Each file appears whole or not at all.

namespace shardwell::exporting {

/// A table becomes NAME.ids and NAME.rows.
void write_safetensors(const CheckpointReader& checkpoint, const Contents& contents,
                       const std::filesystem::path& path);

/// Writes the columns `id` and `row`, and returns the number of rows.
std::uint64_t write_parquet(const CheckpointReader& checkpoint, const ExportedTable& table,
                            const std::filesystem::path& path);

}  // namespace shardwell::exporting
