#include "data/cache/parsed_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "shardwell/error.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;

/// Describes everything but the text itself that affects the parsed chunks.
std::string describe_parsing(std::span<const Source> sources, const ParseRules& rules) {
  std::string facts =
      fmt::format("{} {} {}", kPartFormat, rules.skips_bad_rows, rules.most_numeric_labels);
  for (const auto& [file, table, has_weights, row_groups] : sources) {
    facts += fmt::format("\n{} {} {} {}", file.size, file.encoding, file.partition, has_weights);
    if (!table) continue;
    const Dialect& dialect = table->dialect;
    facts += fmt::format("/{}/{}/{}/{}/{}/{}/{}/{}", dialect.separator, dialect.takes_quotes,
                         dialect.data.offset, dialect.columns, dialect.fields, dialect.decimals,
                         table->label.value_or(kMaxColumns), table->weight.value_or(kMaxColumns));
    for (const auto& [field, column] : table->inputs)
      facts += fmt::format("/{} {} {} {}", field, static_cast<int>(column.kind), column.origin,
                           static_cast<int>(column.date_order));
  }
  return facts;
}

}  // namespace

ParsedText::ParsedText(std::vector<Source> sources, ParseRules rules,
                       const ParseCacheDir& cache_dir)
    : sources_(std::move(sources)),
      rules_(std::move(rules)),
      cache_dir_(cache_dir),
      chunks_(cut_into_chunks(sources_)),
      content_(sources_, cache_dir) {}

void ParsedText::hash_share() const {
  if (cache_dir_.cache()) content_.read_share();
}

void ParsedText::parse_share() {
  const std::optional<fs::path>& cache = cache_dir_.cache();
  name_ = hash_of_text((cache ? content_.value() : content_.stamp()) +
                       describe_parsing(sources_, rules_));
  is_cached_ = cache && fs::exists(*cache / name_);
  folder_ = (is_cached_ ? *cache : cache_dir_.folder()) / name_;
  if (is_cached_) return;
  prepare_folder(folder_, "parsed data");
  cache_dir_.share_out(name_, chunks_.size(), [this](std::size_t i) {
    return parse_chunk(chunks_[i], guess_first_row(chunks_[i]), rules_, stem(i),
                       cache_dir_.durability());
  });
}

ParsedChunk ParsedText::open_part(std::size_t chunk, std::uint64_t begin) const {
  auto part = ParsedChunk::open(stem(chunk), rules_.schema);
  if (part && part->info().begin == begin) return std::move(*part);
  parse_chunk(chunks_[chunk], begin, rules_, stem(chunk), cache_dir_.durability());
  part = ParsedChunk::open(stem(chunk), rules_.schema);
  if (!part)
    throw Error(ErrorCategory::storage, "cannot map the parsed data in " + folder_.string());
  return std::move(*part);
}

void ParsedText::mend() const {
  if (!cache_dir_.claim(name_ + ".mend")) return;
  for (std::uint64_t i = 0, end = 0; i < chunks_.size(); ++i) {
    const ParsedChunkInfo info = open_part(i, chunks_[i].is_first ? chunks_[i].begin : end).info();
    if (info.first_bad_row && info.skipped == 0) return;
    end = info.end;
  }
}

void ParsedText::open(const Logger& logger) {
  std::uint64_t skipped = 0;
  std::string first_skipped;
  ParseWarningReport warnings;
  TextPosition position;
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    const Source& source = *chunks_[i].source;
    if (chunks_[i].is_first) position = source.first_row();
    pieces_.push_back({open_part(i, position.offset), &source, position.line, rows_});
    const ParsedChunkInfo& info = pieces_.back().part.info();
    if (auto bad = info.first_bad_row) {
      bad->line += position.line;
      if (info.skipped == 0) {
        if (bad->can_be_skipped) bad->what += ". --skip-bad-rows goes on without such rows";
        bad_row(source.file, *bad);
      }
      if (skipped == 0) first_skipped = bad->describe(source.file.place(bad->line));
    }
    warnings.add(source.file, info.warnings, position.line);
    skipped += info.skipped;
    position = {info.end, position.line + info.lines};
    ends_.push_back(rows_ += info.rows);
  }
  if (is_cached_)
    logger(fmt::format("{}: already parsed in {}", first_path().string(), folder_.string()));
  warnings.tell(logger);
  if (skipped > 0) {
    logger(fmt::format("skipped {} bad row{}, the first at {}", skipped, skipped == 1 ? "" : "s",
                       first_skipped));
  }
  if (rows_ == 0) bad_input(first_path(), "the file holds no rows");
}

// A file that was written meanwhile may not be what was hashed.
void ParsedText::keep() const {
  if (cache_dir_.cache() && content_.is_current()) cache_dir_.keep(name_);
}

RowDigest ParsedText::digest() const {
  RowDigest all;
  for (const MappedChunk& piece : pieces_)
    all.add_rows(piece.part.info().digest, piece.part.info().rows);
  return all;
}

ParsedText::RowLocation ParsedText::locate(std::uint64_t row) const {
  const auto piece = static_cast<std::size_t>(std::ranges::upper_bound(ends_, row) - ends_.begin());
  return {piece, row - pieces_[piece].first_row};
}

}  // namespace shardwell::data
