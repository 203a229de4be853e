#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "cli/flags.h"
#include "data/training_data.h"

namespace shardwell::cli {

/// The flags that say how CSV files are written, and the choices that they give.
[[nodiscard]] FlagGroup csv_flags();
[[nodiscard]] data::TextOptions csv_choices(const Flags& flags);

/// The same for what to train on. The choices include those of `csv_flags`.
[[nodiscard]] FlagGroup data_flags();
[[nodiscard]] data::DataOptions data_choices(const Flags& flags);

[[nodiscard]] std::vector<std::filesystem::path> paths_of(const Flags& flags,
                                                          std::string_view name);

}  // namespace shardwell::cli
