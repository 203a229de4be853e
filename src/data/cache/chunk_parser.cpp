#include "data/cache/chunk_parser.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace shardwell::data {
namespace {

bool reads_well(const TextSource& source, std::uint64_t offset) try {
  TextWindow window(source.file, {offset});
  const auto reader = source.reader(window);
  Row row;
  for (int rows = 0; rows < 4 && reader->next(row);) ++rows;
  return true;
} catch (const BadRow& /*probably_inside_quotes*/) {
  return false;
}

}  // namespace

std::vector<TextChunk> cut_into_chunks(std::span<const TextSource> sources) {
  constexpr std::uint64_t kLeastBytes = std::uint64_t{8} << 20U;
  constexpr std::uint64_t kMostCuts = 4096;
  std::uint64_t total = 0;
  for (const TextSource& source : sources) total += source.file.size;
  const std::uint64_t bytes = std::max(kLeastBytes, total / kMostCuts);

  std::vector<TextChunk> chunks;
  for (const TextSource& source : sources) {
    std::uint64_t begin = source.first_row().offset;
    bool is_first = true;
    for (; source.file.is_seekable() && begin + bytes < source.file.size; begin += bytes) {
      chunks.push_back({&source, std::exchange(is_first, false), begin, begin + bytes});
    }
    chunks.push_back({&source, is_first, begin, std::numeric_limits<std::uint64_t>::max()});
  }
  return chunks;
}

std::uint64_t guess_first_row(const TextChunk& chunk) try {
  constexpr int kMostTries = 64;
  if (chunk.is_first) return chunk.begin;
  TextWindow window(chunk.source->file, {chunk.begin - 1});
  std::optional<std::uint64_t> first_line;
  for (int tries = 0; tries < kMostTries && window.has_row(); ++tries) {
    window.take_line();
    if (reads_well(*chunk.source, window.position().offset)) return window.position().offset;
    if (!first_line) first_line = window.position().offset;
  }
  return first_line.value_or(chunk.begin);
} catch (const BadRow& /*found_again_with_its_line*/) {
  return chunk.begin;
}

bool parse_chunk(const TextChunk& chunk, std::uint64_t begin, const ParseRules& rules,
                 const std::filesystem::path& stem, Durability durability) {
  const TextSource& source = *chunk.source;
  TextWindow window(source.file, {begin, 0}, chunk.end);
  const auto reader = source.reader(window);
  LabelVocabulary labels(source.describe_label(), source.label_decimal(),
                         rules.most_numeric_labels);
  ParsedChunkWriter writer(stem, rules.schema);
  ParsedChunkInfo info{.begin = begin};

  Row row;
  for (bool goes_on = true; goes_on;) {
    try {
      while (reader->next(row)) writer.add(labels.add(row.label, reader->line()), row);
      goes_on = false;
    } catch (const BadRow& bad) {
      goes_on = rules.skips_bad_rows && bad.can_be_skipped;
      info.skipped = goes_on ? info.skipped + 1 : 0;
      if (info.skipped <= 1) info.first_bad_row = bad;
    }
  }
  info.end = window.position().offset;
  info.lines = window.position().line;
  info.warnings = reader->warnings();
  info.labels = labels.spellings();
  info.lists_all_labels = labels.is_complete();
  writer.commit(info, durability);
  return !info.first_bad_row || info.skipped > 0;
}

}  // namespace shardwell::data
