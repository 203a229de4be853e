#include "data/formats/typed_records.h"

#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/json/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <array>
#include <deque>
#include <list>
#include <map>

#include "data/formats/cells.h"
#include "data/formats/schema.h"
#include "data/io/arrow_status.h"
#include "data/io/json.h"

namespace shardwell::data {
namespace {

using ArrowBatch = std::shared_ptr<arrow::RecordBatch>;
using BatchReader = std::shared_ptr<arrow::RecordBatchReader>;
constexpr std::int64_t kBatchRows = 2048;
// Columns become rows in tiles, since their buffers are aligned alike and evict each other.
constexpr std::int64_t kTileRows = 16;

std::shared_ptr<parquet::arrow::FileReader> open_parquet(const DataFile& file) {
  parquet::ReaderProperties pages;
  pages.enable_buffered_stream();  // Else a row group would be read whole.
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches;
  batches.set_batch_size(kBatchRows);
  batches.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  check(builder.OpenFile(file.path, false, pages), file.path);
  return checked(builder.properties(batches)->Build(), file.path);
}

// Feather is Arrow's stream format, behind eight bytes of magic and before an index.
BatchReader open_feather(const DataFile& file) {
  const bool has_magic = checked(open_bytes(file.path)->Read(6), file.path)->ToString() == "ARROW1";
  if (has_magic) {  // A file that is cut off has no index.
    const auto whole = checked(arrow::io::ReadableFile::Open(file.path), file.path);
    check(arrow::ipc::RecordBatchFileReader::Open(whole).status(), file.path);
  }
  return checked(
      arrow::ipc::RecordBatchStreamReader::Open(open_bytes(file.path, has_magic ? 8 : 0)),
      file.path);
}

/// Parses lines in batches. If one fails, as when a value changes its type, each line is tried
/// alone.
class JsonBatches {
 public:
  explicit JsonBatches(LineReader lines) : lines_(std::move(lines)) {}

  /// Null at the end. `numbers` gets the line of each row.
  ArrowBatch next(std::vector<std::uint64_t>& numbers, std::size_t most_bytes = 1U << 18U) {
    const bool is_retry = !waiting_.empty();
    for (std::size_t bytes = 0; !is_retry && bytes < most_bytes && lines_.has_row();) {
      const std::uint64_t number = lines_.position().line;
      if (const auto line = lines_.take(); !trimmed(line).empty())
        bytes += waiting_.emplace_back(number, line).second.size() + 256;
    }
    if (waiting_.empty()) return nullptr;
    std::string text;
    numbers.clear();
    for (const auto& [number, line] : waiting_) {
      numbers.push_back(number);
      text.append(line) += '\n';
      if (is_retry) break;
    }
    auto batch = parse(text, std::ssize(numbers));
    if (!batch.ok() && !is_retry) return next(numbers);
    waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(numbers));
    if (!batch.ok()) throw BadRow{numbers.front(), {}, batch.status().message()};
    return *batch;
  }

  [[nodiscard]] TextPosition position() const { return lines_.position(); }

 private:
  static arrow::Result<ArrowBatch> parse(const std::string& text, std::int64_t rows) {
    if (nests_deeper_than(64, text))
      return arrow::Status::Invalid("it nests more than the 64 levels allowed");
    const auto buffer = std::make_shared<arrow::Buffer>(text);
    arrow::json::ParseOptions options;
    ARROW_ASSIGN_OR_RAISE(ArrowBatch batch, arrow::json::ParseOne(options, buffer));
    if (batch->num_rows() != rows) return arrow::Status::Invalid("a line must hold one object");
    arrow::FieldVector fields = batch->schema()->fields();
    for (auto& field : fields) {  // Arrow would change the spelling of dates.
      if (field->type()->id() == arrow::Type::TIMESTAMP) field = field->WithType(arrow::utf8());
    }
    options.explicit_schema = arrow::schema(fields);
    return fields == batch->schema()->fields() ? batch : arrow::json::ParseOne(options, buffer);
  }

  LineReader lines_;
  std::deque<std::pair<std::uint64_t, std::string>> waiting_;
};

/// Arrow checks UTF-8 value by value, which is slow, and needless if all the bytes are ASCII.
arrow::Status validate(const arrow::Array& array) {
  ARROW_RETURN_NOT_OK(array.Validate());
  const auto bytes = array.type_id() == arrow::Type::STRING ? array.data()->buffers[2] : nullptr;
  if (!bytes) return array.ValidateFull();
  std::uint8_t bits = 0;
  for (const std::uint8_t byte : bytes->span_as<std::uint8_t>()) bits |= byte;
  if (bits >= 0x80) return array.ValidateFull();
  ARROW_ASSIGN_OR_RAISE(const auto binary, array.View(arrow::binary()));
  return binary->ValidateFull();
}

/// One column of a batch, as text or as numbers.
class TypedColumn {
 public:
  /// Without an array, every cell is `constant`, which outlives the batch.
  arrow::Status set(const std::shared_ptr<arrow::Array>& array, FieldUse use,
                    std::string_view constant) {
    *this = {};
    constant_ = constant;
    if (!array || use == FieldUse::none) return arrow::Status::OK();
    ARROW_RETURN_NOT_OK(validate(*array));
    const auto type = array->type_id();
    const bool are_numbers = use == FieldUse::number && arrow::is_numeric(type);
    const bool are_lists = arrow::is_list_like(type);
    if (are_lists && arrow::is_floating(array->type()->field(0)->type()->id()))
      return arrow::Status::TypeError("its elements are no ids");
    arrow::compute::CastOptions options;
    options.allow_float_truncate = true;
    options.to_type = are_numbers ? arrow::float64()
                      : are_lists ? arrow::list(arrow::utf8())
                                  : arrow::utf8();
    ARROW_ASSIGN_OR_RAISE(values_, arrow::compute::Cast(*array, options.to_type, options));
    if (are_lists) {
      lists_ = std::static_pointer_cast<arrow::ListArray>(values_);
      values_ = lists_->values();
    }
    validity_ = values_->null_count() > 0 ? values_->null_bitmap_data() : nullptr;
    if (are_numbers) {
      numbers_ = values_->data()->GetValues<double>(1);
    } else {
      offsets_ = values_->data()->GetValues<std::int32_t>(1);
      characters_ = values_->data()->GetValues<char>(2, 0);
    }
    return arrow::Status::OK();
  }

  void read(std::int64_t row, std::string_view& cell, double& number) {
    if (numbers_ != nullptr) {
      cell = {};
      const std::array choices{numbers_[row], static_cast<double>(kMissing)};
      number = choices[is_null(row) ? 1 : 0];  // A branch could not be predicted.
    } else if (lists_) {
      cell = join(row);
    } else {
      cell = offsets_ != nullptr ? text(row) : constant_;
    }
  }

 private:
  [[nodiscard]] bool is_null(std::int64_t index) const {
    return validity_ != nullptr &&
           !arrow::bit_util::GetBit(validity_,
                                    static_cast<std::uint64_t>(values_->offset() + index));
  }

  [[nodiscard]] std::string_view text(std::int64_t index) const {
    if (is_null(index) || offsets_[index] == offsets_[index + 1]) return "";
    return {characters_ + offsets_[index], characters_ + offsets_[index + 1]};
  }

  std::string_view join(std::int64_t row) {
    joined_.resize(kTileRows);
    std::string& joined = joined_[static_cast<std::size_t>(row % kTileRows)];
    joined.clear();
    const std::int64_t size = lists_->IsNull(row) ? 0 : lists_->value_length(row);
    for (std::int64_t i = 0; i < size; ++i)  // The bar after a lone element shows it for a list.
      joined.append(text(lists_->value_offset(row) + i))
          .append(i + 1 < size || size == 1 ? "|" : "");
    return joined;
  }

  // The buffers of `values_`, which Arrow's accessors reach only through several pointers.
  const double* numbers_ = nullptr;
  const std::int32_t* offsets_ = nullptr;
  const char* characters_ = nullptr;
  const std::uint8_t* validity_ = nullptr;
  std::shared_ptr<arrow::ListArray> lists_;
  std::shared_ptr<arrow::Array> values_;
  std::string_view constant_;
  std::vector<std::string> joined_;  // By row of the tile.
};

class TypedRecords final : public RecordReader {
 public:
  TypedRecords(const DataFile& file, std::vector<std::string> names, std::vector<FieldUse> uses,
               LineReader lines, std::uint64_t end_group)
      : file_(file),
        names_(std::move(names)),
        uses_(std::move(uses)),
        position_(lines.position()),
        columns_(names_.size()),
        cells_(kTileRows * names_.size()),
        numbers_(cells_.size()) {
    if (file.container == Container::json_lines) json_.emplace(std::move(lines));
    if (file.container == Container::feather) batches_ = open_feather(file);
    if (file.container != Container::parquet) return;
    parquet_ = open_parquet(file);
    std::vector<int> groups;
    for (; position_.offset <
           std::min(end_group, static_cast<std::uint64_t>(parquet_->num_row_groups()));
         ++position_.offset)
      groups.push_back(static_cast<int>(position_.offset));
    std::vector<int> leaves;
    const parquet::SchemaDescriptor& schema = *parquet_->parquet_reader()->metadata()->schema();
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
      const int field = schema.group_node()->FieldIndex(*schema.GetColumnRoot(leaf));
      if (uses_.at(file.partition.size() + static_cast<std::size_t>(field)) != FieldUse::none)
        leaves.push_back(leaf);
    }
    batches_ = checked(parquet_->GetRecordBatchReader(groups, leaves), file.path);
  }

  bool next(Record& record) override {
    while (row_ == rows_) {
      const ArrowBatch batch = json_ ? json_->next(lines_) : checked(batches_->Next(), file_.path);
      if (!batch) return false;
      take(*batch);
    }
    if (row_ % kTileRows == 0) read_tile();
    const std::size_t first = static_cast<std::size_t>(row_ % kTileRows) * columns_.size();
    const TextPosition place{0, json_ ? lines_[static_cast<std::size_t>(row_)] : position_.line++};
    record = {std::span(cells_).subspan(first, columns_.size()),
              std::span(numbers_).subspan(first, columns_.size()), place, place};
    ++row_;
    return true;
  }

  [[nodiscard]] TextPosition end() const override { return json_ ? json_->position() : position_; }

 private:
  void read_tile() {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      std::size_t at = i;
      for (std::int64_t row = row_; row < std::min(rows_, row_ + kTileRows);
           ++row, at += columns_.size())
        columns_[i].read(row, cells_[at], numbers_[at]);
    }
  }

  void take(const arrow::RecordBatch& batch) {
    for (std::size_t i = 0, next = 0; i < columns_.size(); ++i) {
      const bool is_stored =
          i >= file_.partition.size() && (!parquet_ || uses_[i] != FieldUse::none);
      const auto array = json_       ? batch.GetColumnByName(names_[i])
                         : is_stored ? batch.column(static_cast<int>(next++))
                                     : nullptr;
      const auto status = columns_[i].set(
          array, uses_[i],
          i < file_.partition.size() ? std::string_view(file_.partition[i].second) : "");
      if (status.ok()) continue;
      bad_input(file_.path,
                fmt::format("column {} ({}) has the type {}, and cannot be learnt from: {}. Leave "
                            "it out with --ignore",
                            i + 1, in_quotes(names_[i]), in_quotes(array->type()->ToString()),
                            in_quotes(status.message())));
    }
    row_ = 0;
    rows_ = batch.num_rows();
  }

  DataFile file_;
  std::vector<std::string> names_;
  std::vector<FieldUse> uses_;
  TextPosition position_;
  std::shared_ptr<parquet::arrow::FileReader> parquet_;
  BatchReader batches_;
  std::optional<JsonBatches> json_;
  std::vector<std::uint64_t> lines_;
  std::vector<TypedColumn> columns_;
  std::vector<std::string_view> cells_;
  std::vector<double> numbers_;
  std::int64_t row_ = 0;
  std::int64_t rows_ = 0;
};

/// A name that the first object leaves out must not come last, where it would be taken for the
/// label.
std::vector<std::string> json_names(JsonBatches batches) {
  constexpr std::uint64_t kLinesAlone = 100;
  constexpr std::uint64_t kLines = 10'000;
  std::list<std::string> names;
  std::map<std::string, std::list<std::string>::iterator> known;
  for (std::vector<std::uint64_t> lines; batches.position().line < kLines || names.empty();) try {
      const auto batch =
          batches.position().line < kLinesAlone ? batches.next(lines, 1) : batches.next(lines);
      if (!batch) break;
      for (auto place = names.begin(); const std::string& name : batch->schema()->field_names()) {
        if (!known.contains(name))
          known[name] = names.insert(lines.size() > 1 ? names.begin() : place, name);
        place = std::next(known[name]);
      }
    } catch (const BadRow& bad) {
      if (names.empty() || !bad.can_be_skipped) throw;
    }
  return {names.begin(), names.end()};
}

}  // namespace

TypedHeader read_typed_header(const DataFile& file, LineReader lines) {
  TypedHeader header;
  std::shared_ptr<arrow::Schema> schema;
  if (file.container == Container::json_lines)
    header.names = json_names(JsonBatches(std::move(lines)));
  if (file.container == Container::feather) schema = open_feather(file)->schema();
  if (file.container == Container::parquet) {
    const auto reader = open_parquet(file);
    check(reader->GetSchema(&schema), file.path);
    header.row_groups = static_cast<std::uint64_t>(reader->num_row_groups());
  }
  for (const auto& [name, value] : file.partition) header.names.push_back(name);
  if (schema) std::ranges::copy(schema->field_names(), std::back_inserter(header.names));
  if (header.names.size() > kMaxColumns || !std::ranges::all_of(header.names, is_utf8))
    bad_input(file.path,
              fmt::format("it may have up to {} columns, with names in UTF-8", kMaxColumns));
  return header;
}

std::unique_ptr<RecordReader> open_typed_records(const DataFile& file,
                                                 const std::vector<std::string>& names,
                                                 std::vector<FieldUse> uses, LineReader lines,
                                                 std::uint64_t end_group) {
  return std::make_unique<TypedRecords>(file, names, std::move(uses), std::move(lines), end_group);
}

}  // namespace shardwell::data
