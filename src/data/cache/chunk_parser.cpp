#include "data/cache/chunk_parser.h"

#include <algorithm>
#include <utility>

namespace shardwell::data {
namespace {

bool reads_well(const Source& source, std::uint64_t offset) try {
  const auto reader = source.rows({offset});
  Row row;
  for (int rows = 0; rows < 4 && reader->next(row);) ++rows;
  return true;
} catch (const BadRow& /*probably_inside_quotes*/) {
  return false;
}

}  // namespace

std::vector<TextChunk> cut_into_chunks(std::span<const Source> sources) {
  constexpr std::uint64_t kLeastBytes = std::uint64_t{8} << 20U;
  constexpr std::uint64_t kMostCuts = 4096;
  std::uint64_t total = 0;
  for (const Source& source : sources) total += source.file.size;
  const std::uint64_t bytes = std::max(kLeastBytes, total / kMostCuts);

  std::vector<TextChunk> chunks;
  for (const Source& source : sources) {
    const auto& [file, table, has_weights, groups] = source;
    const std::uint64_t extent = groups > 0                               ? groups
                                 : file.has_lines() && file.is_seekable() ? file.size
                                                                          : 0;
    const std::uint64_t step =
        groups > 0 ? std::max<std::uint64_t>(1, groups * bytes / file.size) : bytes;
    std::uint64_t begin = source.first_row().offset;
    bool is_first = true;
    for (; begin + step < extent; begin += step)
      chunks.push_back({&source, std::exchange(is_first, false), begin, begin + step});
    chunks.push_back({&source, is_first, begin, kNoEnd});
  }
  return chunks;
}

std::uint64_t guess_first_row(const TextChunk& chunk) try {
  constexpr int kMostTries = 64;
  if (chunk.is_first || !chunk.source->file.has_lines()) return chunk.begin;
  LineReader lines(chunk.source->file, {chunk.begin - 1});
  std::optional<std::uint64_t> first_line;
  for (int tries = 0; tries < kMostTries && lines.has_row(); ++tries) {
    lines.skip();
    if (reads_well(*chunk.source, lines.position().offset)) return lines.position().offset;
    if (!first_line) first_line = lines.position().offset;
  }
  return first_line.value_or(chunk.begin);
} catch (const BadRow& /*found_again_with_its_line*/) {
  return chunk.begin;
}

bool parse_chunk(const TextChunk& chunk, std::uint64_t begin, const ParseRules& rules,
                 const std::filesystem::path& stem, Durability durability) {
  const Source& source = *chunk.source;
  const auto reader = source.rows({begin, 0}, chunk.end);
  const char decimal =
      source.table ? source.table->dialect.decimals[source.table->label.value()] : '.';
  LabelVocabulary labels(source.describe_label(), decimal, rules.most_numeric_labels);
  ParsedChunkWriter writer(stem, rules.schema);
  ParsedChunkInfo info{.begin = begin};

  Row row;
  for (bool goes_on = true; goes_on;) {
    try {
      while (reader->next(row)) writer.add(labels.add(row.label, row.line), row);
      goes_on = false;
    } catch (const BadRow& bad) {
      goes_on = rules.skips_bad_rows && bad.can_be_skipped;
      info.skipped = goes_on ? info.skipped + 1 : 0;
      if (info.skipped <= 1) info.first_bad_row = bad;
    }
  }
  info.end = reader->end().offset;
  info.lines = reader->end().line;
  info.warnings = reader->warnings();
  info.labels = labels.spellings();
  info.lists_all_labels = labels.is_complete();
  writer.commit(info, durability);
  return !info.first_bad_row || info.skipped > 0;
}

}  // namespace shardwell::data
