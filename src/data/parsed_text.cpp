#include "data/parsed_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <future>

#include "shardwell/error.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;

// A file counts as unchanged if its path, size and time are, and its first and last bytes.
std::string describe(const TextFile& file) {
  std::array<char, 8192> ends{};
  constexpr std::streamsize kEach = ends.size() / 2;
  std::ifstream stream(file.path, std::ios::binary);
  stream.read(ends.data(), kEach).seekg(-kEach, std::ios::end).read(ends.data() + kEach, kEach);
  return fmt::format("{} {} {} {}", fs::canonical(file.path).string(), file.size,
                     fs::last_write_time(file.path).time_since_epoch().count(),
                     XXH3_64bits(ends.data(), ends.size()));
}

std::string fingerprint_of(std::span<const TextSource> sources, const ParseRules& rules) {
  std::string facts =
      fmt::format("{} {} {}", kPartFormat, rules.skips_bad_rows, rules.most_numeric_labels);
  for (const auto& [file, csv] : sources) {
    facts += "\n" + describe(file);
    if (!csv) continue;
    facts += fmt::format("/{}/{}", csv->dialect.takes_quotes, fmt::join(csv->origins, ","));
    const Dialect& dialect = csv->dialect;
    facts += fmt::format("/{}/{}/{}/{}/{}/{}/{}/{}/{}", dialect.separator, dialect.data.offset,
                         dialect.columns, dialect.fields, fmt::join(dialect.decimals, ""),
                         fmt::join(csv->numbers, ","), fmt::join(csv->categories, ","),
                         csv->label.value_or(kMaxColumns), csv->weight.value_or(kMaxColumns));
  }
  const XXH128_hash_t hash = XXH3_128bits(facts.data(), facts.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::size_t usable_cores() {
  constexpr int kMost = 16;  // Workers of one host may all be allowed the same cores.
  cpu_set_t cores{};
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMost;
  return static_cast<std::size_t>(std::min(count, kMost));
}

}  // namespace

ParsedText::ParsedText(std::vector<TextSource> sources, ParseRules rules, const Workshop& workshop)
    : sources_(std::move(sources)),
      rules_(std::move(rules)),
      workshop_(workshop),
      stretches_(cut_into_stretches(sources_)),
      fingerprint_(fingerprint_of(sources_, rules_)),
      is_cached_(workshop.cache() && fs::exists(*workshop.cache() / fingerprint_)),
      folder_((is_cached_ ? *workshop.cache() : workshop.folder()) / fingerprint_) {
  if (!is_cached_) prepare_folder(folder_, "parsed data");
}

void ParsedText::parse_share() const {
  const std::string stop = fingerprint_ + ".stop";  // After a bad row the rest is not needed.
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t i = next++; i < stretches_.size() && !workshop_.is_claimed(stop);
           i = next++) {
        if (!workshop_.claim(fmt::format("{}.{}", fingerprint_, i))) continue;
        const Stretch& stretch = stretches_[i];
        if (!parse_stretch(stretch, guess_first_row(stretch), rules_, stem(i),
                           workshop_.durability())) {
          static_cast<void>(workshop_.claim(stop));
        }
      }
    } catch (...) {
      static_cast<void>(workshop_.claim(stop));
      throw;
    }
  };
  if (is_cached_) return;
  std::vector<std::future<void>> helpers(std::min(usable_cores(), stretches_.size()) - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (auto& helper : helpers) helper.get();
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
  if (!workshop_.claim(fingerprint_ + ".mend")) return;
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

ParsedText::Place ParsedText::locate(std::uint64_t row) const {
  const auto piece = static_cast<std::size_t>(std::ranges::upper_bound(ends_, row) - ends_.begin());
  return {piece, row - pieces_[piece].first_row};
}

}  // namespace shardwell::data
