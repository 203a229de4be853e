#include "data/parsed_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "shardwell/error.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;

/// Describes everything but the text itself that affects the parsed chunks.
std::string describe_parsing(std::span<const TextSource> sources, const ParseRules& rules) {
  std::string facts =
      fmt::format("{} {} {}", kPartFormat, rules.skips_bad_rows, rules.most_numeric_labels);
  for (const auto& [file, csv] : sources) {
    facts += fmt::format("\n{}", file.size);
    if (!csv) continue;
    facts += fmt::format("/{}/{}", csv->dialect.takes_quotes, fmt::join(csv->origins, ","));
    const Dialect& dialect = csv->dialect;
    facts += fmt::format("/{}/{}/{}/{}/{}/{}/{}/{}/{}", dialect.separator, dialect.data.offset,
                         dialect.columns, dialect.fields, fmt::join(dialect.decimals, ""),
                         fmt::join(csv->numbers, ","), fmt::join(csv->categories, ","),
                         csv->label.value_or(kMaxColumns), csv->weight.value_or(kMaxColumns));
  }
  return facts;
}

}  // namespace

ParsedText::ParsedText(std::vector<TextSource> sources, ParseRules rules, const Workshop& workshop)
    : sources_(std::move(sources)),
      rules_(std::move(rules)),
      workshop_(workshop),
      stretches_(cut_into_stretches(sources_)),
      content_(sources_, workshop) {}

void ParsedText::hash_share() const {
  if (workshop_.cache()) content_.read_share();
}

void ParsedText::parse_share() {
  const std::optional<fs::path>& cache = workshop_.cache();
  name_ = hash_of_text((cache ? content_.value() : content_.stamp()) +
                       describe_parsing(sources_, rules_));
  is_cached_ = cache && fs::exists(*cache / name_);
  folder_ = (is_cached_ ? *cache : workshop_.folder()) / name_;
  if (is_cached_) return;
  prepare_folder(folder_, "parsed data");
  workshop_.share_out(name_, stretches_.size(), [this](std::size_t i) {
    return parse_stretch(stretches_[i], guess_first_row(stretches_[i]), rules_, stem(i),
                         workshop_.durability());
  });
}

Part ParsedText::open_part(std::size_t stretch, std::uint64_t begin) const {
  auto part = Part::open(stem(stretch), rules_.schema);
  if (part && part->info().begin == begin) return std::move(*part);
  parse_stretch(stretches_[stretch], begin, rules_, stem(stretch), workshop_.durability());
  part = Part::open(stem(stretch), rules_.schema);
  if (!part)
    throw Error(ErrorCategory::storage, "cannot map the parsed data in " + folder_.string());
  return std::move(*part);
}

void ParsedText::mend() const {
  if (!workshop_.claim(name_ + ".mend")) return;
  for (std::uint64_t i = 0, end = 0; i < stretches_.size(); ++i) {
    const PartInfo info = open_part(i, stretches_[i].is_first ? stretches_[i].begin : end).info();
    if (info.first_bad_row && info.skipped == 0) return;
    end = info.end;
  }
}

void ParsedText::open(const Narrator& say) {
  std::uint64_t skipped = 0;
  std::string first_skipped;
  OddityReport oddities;
  Position position;
  for (std::size_t i = 0; i < stretches_.size(); ++i) {
    const TextSource& source = *stretches_[i].source;
    if (stretches_[i].is_first) position = source.first_row();
    pieces_.push_back({open_part(i, position.offset), &source, position.line, rows_});
    const PartInfo& info = pieces_.back().part.info();
    if (auto bad = info.first_bad_row) {
      bad->line += position.line;
      if (info.skipped == 0) {
        if (bad->can_be_skipped) bad->what += ". --skip-bad-rows goes on without such rows";
        bad_row(source.file.path, *bad);
      }
      if (skipped == 0) first_skipped = source.file.path.string() + " " + bad->describe();
    }
    oddities.add(source.file, info.oddities, position.line);
    skipped += info.skipped;
    position = {info.end, position.line + info.lines};
    ends_.push_back(rows_ += info.rows);
  }
  if (is_cached_)
    say(fmt::format("{}: already parsed in {}", first_path().string(), folder_.string()));
  oddities.tell(say);
  if (skipped > 0) {
    say(fmt::format("skipped {} bad row{}, the first at {}", skipped, skipped == 1 ? "" : "s",
                    first_skipped));
  }
  if (rows_ == 0) bad_input(first_path(), "the file holds no rows");
}

// A file that was written meanwhile may not be what was hashed.
void ParsedText::keep() const {
  if (workshop_.cache() && content_.is_current()) workshop_.keep(name_);
}

RowDigest ParsedText::digest() const {
  RowDigest all;
  for (const Piece& piece : pieces_) all.add_rows(piece.part.info().digest, piece.part.info().rows);
  return all;
}

ParsedText::Place ParsedText::locate(std::uint64_t row) const {
  const auto piece = static_cast<std::size_t>(std::ranges::upper_bound(ends_, row) - ends_.begin());
  return {piece, row - pieces_[piece].first_row};
}

}  // namespace shardwell::data
