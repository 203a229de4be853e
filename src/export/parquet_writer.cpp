#include <arrow/array.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include "data/io/output_file.h"
#include "export/writers.h"
#include "shardwell/error.h"

namespace shardwell::exporting {
namespace {

/// Lets Arrow write to a file that appears only when it is whole.
class ArrowOutput final : public arrow::io::OutputStream {
 public:
  explicit ArrowOutput(const std::filesystem::path& path) : file_(path) {}

  void commit() { file_.commit(); }

  arrow::Status Write(const void* data, std::int64_t bytes) override try {
    file_.write({static_cast<const std::byte*>(data), static_cast<std::size_t>(bytes)});
    position_ += bytes;
    return arrow::Status::OK();
  } catch (const Error& error) {
    return arrow::Status::IOError(error.what());
  }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  data::OutputFile file_;
  std::int64_t position_ = 0;
};

void require_written(const arrow::Status& status) {
  if (!status.ok()) throw Error(ErrorCategory::storage, status.message());
}

}  // namespace

std::uint64_t write_parquet(const CheckpointReader& checkpoint, const ExportedTable& table,
                            const std::filesystem::path& path) {
  constexpr std::size_t kFloatsInRowGroup = std::size_t{4} << 20U;  // A group is held in memory.
  const auto row_type = arrow::fixed_size_list(arrow::field("element", arrow::float32(), false),
                                               static_cast<std::int32_t>(table.width));
  const auto schema = arrow::schema(
      {arrow::field("id", arrow::int64(), false), arrow::field("row", row_type, false)});
  const auto output = std::make_shared<ArrowOutput>(path);
  // Neither ids nor trained floats repeat, so a dictionary would only cost time.
  const auto opened = parquet::arrow::FileWriter::Open(
      *schema, arrow::system_memory_pool(), output,
      parquet::WriterProperties::Builder()
          .memory_pool(arrow::system_memory_pool())
          ->disable_dictionary()
          ->max_row_group_length(static_cast<std::int64_t>(kFloatsInRowGroup / (table.width + 2)))
          ->build(),
      parquet::ArrowWriterProperties::Builder().store_schema()->build());
  require_written(opened.status());

  std::uint64_t count = 0;
  checkpoint.scan(table.variable,
                  [&](std::span<const std::uint64_t> ids, std::span<const float> rows) {
                    const auto id_column = std::make_shared<arrow::Int64Array>(
                        std::ssize(ids), arrow::Buffer::Wrap(ids.data(), ids.size()));
                    const auto row_column = std::make_shared<arrow::FixedSizeListArray>(
                        row_type, std::ssize(ids),
                        std::make_shared<arrow::FloatArray>(
                            std::ssize(rows), arrow::Buffer::Wrap(rows.data(), rows.size())));
                    require_written((*opened)->WriteRecordBatch(*arrow::RecordBatch::Make(
                        schema, std::ssize(ids), arrow::ArrayVector{id_column, row_column})));
                    count += ids.size();
                  });
  require_written((*opened)->Close());
  output->commit();
  return count;
}

}  // namespace shardwell::exporting
