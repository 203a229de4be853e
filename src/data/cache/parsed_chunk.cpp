#include "data/cache/parsed_chunk.h"

#include <xxhash.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <span>
#include <utility>

#include "data/io/json.h"
#include "shardwell/error.h"

namespace shardwell::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabelSpelling, text, value, line, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParseWarnings::Count, count, first_line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParseWarnings, empty_rows, repeated_headers, long_rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BadRow, line, where, what, can_be_skipped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RowDigest, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParsedChunkInfo, begin, end, lines, rows, entries, digest,
                                   labels, lists_all_labels, warnings, skipped, first_bad_row)

namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLabelBytes = sizeof(std::uint32_t) + sizeof(double);

struct Entries {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

fs::path with(fs::path stem, const char* extension) { return stem += extension; }

template <class T>
void put(OutputFile& file, const T& value) {
  file.write(std::as_bytes(std::span(&value, 1)));
}

template <class T>
void put(std::byte*& at, const T& value) {
  std::memcpy(std::exchange(at, at + sizeof value), &value, sizeof value);
}

template <class T>
void put(std::byte*& at, const std::vector<T>& values) {
  at = std::copy_n(std::as_bytes(std::span(values)).data(), values.size() * sizeof(T), at);
}

template <class T>
T take(const std::byte*& at) {
  T value;
  std::memcpy(&value, std::exchange(at, at + sizeof value), sizeof value);
  return value;
}

template <class T>
void take(const std::byte*& at, std::size_t count, std::vector<T>& values) {
  values.resize(count);
  if (count > 0) std::memcpy(values.data(), at, count * sizeof(T));
  at += count * sizeof(T);
}

}  // namespace

RecordLayout::RecordLayout(const Schema& schema)
    : has_weight(schema.count(ColumnKind::weight) > 0),
      has_values(schema.format == FileFormat::libsvm),
      numbers(schema.total(&Column::numbers)),
      ids(schema.total(&Column::ids)),
      bags(schema.total(&Column::bags)),
      entry_bytes(has_values ? sizeof(std::uint64_t) + sizeof(double)
                  : bags > 0 ? sizeof(std::uint64_t)
                             : 0),
      bytes(kLabelBytes + (has_weight ? sizeof(double) : 0) + numbers * sizeof(float) +
            bags * sizeof(std::uint32_t) +
            (entry_bytes > 0 ? sizeof(Entries) : ids * sizeof(std::uint64_t))) {}

ParsedChunkWriter::ParsedChunkWriter(fs::path stem, const Schema& schema)
    : stem_(std::move(stem)), layout_(schema), rows_(with(stem_, ".rows")) {
  if (layout_.entry_bytes > 0) entries_.emplace(with(stem_, ".entries"));
}

void ParsedChunkWriter::add(LabelVocabulary::Entry label, const Row& row) {
  const std::size_t fixed =
      layout_.bytes - sizeof label.spelling - (entries_ ? sizeof(Entries) : 0);
  content_.resize(fixed + row.ids.size() * layout_.entry_bytes);
  std::byte* at = content_.data();
  put(at, label.value);
  if (layout_.has_weight) put(at, row.weight);
  put(at, row.numbers);
  put(at, row.bag_sizes);
  put(at, row.ids);
  put(at, row.values);
  digest_.add_row(XXH3_64bits(content_.data(), content_.size()));

  ++row_count_;
  put(rows_, label.spelling);
  rows_.write(std::span(content_).first(fixed));
  if (!entries_) return;
  put(rows_, Entries{entry_count_, row.ids.size()});
  entries_->write(std::span(content_).subspan(fixed));
  entry_count_ += row.ids.size();
}

void ParsedChunkWriter::commit(ParsedChunkInfo info, Durability durability) {
  info.rows = row_count_;
  info.entries = entry_count_;
  info.digest = digest_;
  rows_.commit(durability);
  if (entries_) entries_->commit(durability);
  OutputFile file(with(stem_, ".json"));
  file.write(nlohmann::json(info).dump());
  file.commit(durability);
}

std::optional<ParsedChunk> ParsedChunk::open(const fs::path& stem, const Schema& schema) try {
  if (!fs::exists(with(stem, ".json"))) return std::nullopt;
  ParsedChunk part(schema);
  const MappedFile file(with(stem, ".json"));
  nlohmann::json::parse(file.as<char>().begin(), file.as<char>().end()).get_to(part.info_);
  part.rows_ = MappedFile(with(stem, ".rows"));
  if (part.layout_.entry_bytes > 0) part.entries_ = MappedFile(with(stem, ".entries"));
  const bool agrees =
      part.rows_.size() == __uint128_t{part.info_.rows} * part.layout_.bytes &&
      part.entries_.size() == __uint128_t{part.info_.entries} * part.layout_.entry_bytes;
  return agrees ? std::optional(std::move(part)) : std::nullopt;
} catch (const std::exception& /*parsed_again*/) {
  return std::nullopt;
}

void ParsedChunk::prefetch(std::uint64_t index) const {
  const std::byte* const record = rows_.data() + index * layout_.bytes;
  const std::size_t bytes = std::min<std::size_t>(layout_.bytes, 512);
  for (std::size_t at = 0; at < bytes; at += 64) __builtin_prefetch(record + at);
  __builtin_prefetch(record + bytes - 1);
}

LabelVocabulary::Entry ParsedChunk::label(std::uint64_t index) const {
  const std::byte* at = rows_.data() + index * layout_.bytes;
  return {take<std::uint32_t>(at), take<double>(at)};
}

void ParsedChunk::read(std::uint64_t index, Row& row) const {
  const std::byte* at = rows_.data() + index * layout_.bytes + kLabelBytes;
  if (layout_.has_weight) row.weight = take<double>(at);
  take(at, layout_.numbers, row.numbers);
  take(at, layout_.bags, row.bag_sizes);
  if (layout_.entry_bytes == 0) return take(at, layout_.ids, row.ids);
  const auto [first, count] = take<Entries>(at);
  if (first > info_.entries || count > info_.entries - first ||
      (!layout_.has_values &&
       std::accumulate(row.bag_sizes.begin(), row.bag_sizes.end(), layout_.ids) != count))
    damaged_cache();
  at = entries_.data() + first * layout_.entry_bytes;
  take(at, count, row.ids);
  take(at, layout_.has_values ? count : 0, row.values);
}

void damaged_cache() {
  throw Error(ErrorCategory::input,
              "the parsed data is damaged. Empty the --cache folder, and run again");
}

}  // namespace shardwell::data
