#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "data/part.h"
#include "data/text_source.h"

namespace shardwell::data {

/// What decides the content of parts, beside the text.
struct ParseRules {
  Schema schema;
  bool skips_bad_rows = false;
  std::size_t most_numeric_labels = 0;  ///< As for `LabelLog`.
};

/// The rows of a source that begin at the offsets [begin, end).
struct Stretch {
  const TextSource* source = nullptr;
  bool is_first = false;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// Cuts sources into stretches by their sizes alone. One that is packed stays whole.
[[nodiscard]] std::vector<Stretch> cut_into_stretches(std::span<const TextSource> sources);

/// Where a stretch's first row most likely begins. A line may begin inside a quoted field, and
/// only the end of the stretch before can tell for sure.
[[nodiscard]] std::uint64_t guess_first_row(const Stretch& stretch);

/// Parses a stretch whose first row begins at `begin`. False if a bad row ended it.
bool parse_stretch(const Stretch& stretch, std::uint64_t begin, const ParseRules& rules,
                   const std::filesystem::path& stem, Durability durability);

}  // namespace shardwell::data
