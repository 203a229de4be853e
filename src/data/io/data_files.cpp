#include "data/io/data_files.h"

#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/util/compression.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "data/io/arrow_status.h"
#include "data/io/unicode.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::size_t kMaxFiles = 20'000;  // Each takes up to two of a process's 65,530 mappings.

struct ForeignFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view cure = "Write it as Parquet or CSV, with pandas for example";
  std::size_t offset = 0;
};

constexpr std::string_view kAsLines = "Write one object on each line: jq -c '.[]' FILE";
constexpr auto kForeign = std::to_array<ForeignFormat>({
    {"FEA1", "Feather version 1"},
    {"Obj\x01", "Avro"},
    {"\x89HDF", "HDF5"},
    {"\x93NUMPY", "NumPy", "Convert it: numpy.savetxt(OUT, numpy.load(FILE), delimiter=',')"},
    {"\x80\x04\x95", "pickle"},
    {"\x80\x05\x95", "pickle"},
    {"SQLite format 3", "SQLite", "Export a table: sqlite3 -header -csv FILE 'select * from T'"},
    {"PK\x03\x04", "zip or Excel", "Unzip it, or save the sheet as CSV"},
    {"\xD0\xCF\x11\xE0", "Excel", "Save the sheet as CSV"},
    {"\xFD\x37zXZ", "xz", "Unpack it with unxz, or use gzip, zstd or bzip2"},
    {"ustar\0"sv, "tar", "Unpack it with tar xf, and name the folder", 257},
    {"ustar  \0"sv, "tar", "Unpack it with tar xf, and name the folder", 257},
    {"\0\0\x08"sv, "IDX", "Name the folder that holds it"},
    {"%PDF-", "PDF", "Export the table as CSV"},
    {"{\n", "JSON", kAsLines},
    {"[\n", "JSON", kAsLines},
    {"[{", "JSON", kAsLines},
    {"<?xml", "XML"},
    {"<!DOCTYPE", "HTML", "A download may have failed"},
    {"<html", "HTML", "A download may have failed"},
    {"@relation", "ARFF", "Keep only the lines after @data"},
    {"@RELATION", "ARFF", "Keep only the lines after @data"},
    {"%%MatrixMarket", "Matrix Market", "Write it as LIBSVM"},
    {"__label__", "fastText", "Write it as CSV, with the label and the text in a column each"},
    {"version https://git-lfs", "Git LFS pointer", "Fetch the data with git lfs pull"},
});

std::string start_of(arrow::io::InputStream& input, const fs::path& path) {
  return checked(input.Read(1024), path)->ToString();
}

bool is_parquet(std::string_view start) { return start.starts_with("PAR1\x15"); }
bool is_feather(std::string_view start) {
  return start.starts_with("ARROW1\0"sv) || start.starts_with("\xFF\xFF\xFF\xFF");
}

arrow::Compression::type compression_at(std::string_view start) {
  if (start.starts_with("\x1F\x8B")) return arrow::Compression::GZIP;
  if (start.starts_with("\x28\xB5\x2F\xFD")) return arrow::Compression::ZSTD;
  const bool is_bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  return is_bzip2 ? arrow::Compression::BZ2 : arrow::Compression::UNCOMPRESSED;
}

arrow::Compression::type compression_of(const fs::path& path) {
  return compression_at(start_of(*checked(arrow::io::ReadableFile::Open(path), path), path));
}

Container container_of(const DataFile& file, std::string_view start) {
  const std::string extension = folded(file.path.extension().string());
  if (is_parquet(start) || (start.starts_with("PAR") && extension == ".parquet"))
    return Container::parquet;
  if (is_feather(start)) return Container::feather;
  const auto refuse = [&](const ForeignFormat& format) {
    bad_input(file.path, fmt::format("its format is {}, which shardwell does not read. {}",
                                     format.name, format.cure));
  };
  for (const ForeignFormat& format : kForeign) {
    if (start.substr(std::min(format.offset, start.size())).starts_with(format.magic))
      refuse(format);
  }
  if (extension == ".orc") refuse({"", "ORC"});
  if (extension.starts_with(".tfrec")) refuse({"", "TFRecord"});
  if (file.encoding.empty() && start.find('\0') != std::string_view::npos)
    bad_row(file, {1, {}, "it is not UTF-8 text. If it is UTF-16, pass --encoding UTF-16"});
  const std::size_t first = start.find_first_not_of("\xEF\xBB\xBF \r\n");
  const bool is_object = first != std::string_view::npos && start[first] == '{' &&
                         start.find_first_not_of(' ', first + 1) == start.find('"');
  return is_object ? Container::json_lines : Container::text;
}

DataFile inspect_file(const fs::path& path, const fs::path& root, const std::string& encoding) {
  std::error_code error;
  const bool is_regular = fs::is_regular_file(path, error);
  if (error) bad_input(path, error.message());
  if (!is_regular) bad_input(path, "a pipe or device cannot be read twice. Save it to a file");

  DataFile file{.path = path, .size = fs::file_size(path), .encoding = encoding};
  if (const auto codec = compression_of(path); codec != arrow::Compression::UNCOMPRESSED)
    file.compression = arrow::util::Codec::GetCodecAsString(codec);
  file.container = container_of(file, start_of(*open_bytes(path), path));
  if (!file.has_lines() && !file.compression.empty())
    bad_input(path, "this format has its own compression. Undo the " + file.compression);
  for (const fs::path& folder : path.lexically_relative(root).parent_path()) {
    const std::string name = arrow::util::UriUnescape(folder.string());
    const std::size_t equals = name.find('=');
    if (file.container != Container::parquet || equals == std::string::npos || !is_utf8(name))
      continue;
    const std::string value = name.substr(equals + 1);
    file.partition.emplace_back(name.substr(0, equals),
                                value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
  }
  return file;
}

bool is_clutter(const fs::path& path) {
  const std::string name = folded(path.filename().string());
  return name.starts_with('.') || name.starts_with('_') || name.starts_with("~$") ||
         name.starts_with("readme") || name.ends_with(".crc") || name.ends_with(".md5") ||
         name == "thumbs.db" || name == "desktop.ini";
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    fs::recursive_directory_iterator entry(folder);
    for (; entry != fs::recursive_directory_iterator() && files.size() <= kMaxFiles; ++entry) {
      if (is_clutter(entry->path())) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory()) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    bad_input(folder, error.code().message());
  }
  if (files.empty()) bad_input(folder, "the folder holds no data");
  std::ranges::sort(files, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;  // part-9 comes before part-10.
  });
  return files;
}

}  // namespace

std::string DataFile::place(std::uint64_t line) const {
  return fmt::format("{} {} {}", path.string(), has_lines() ? "line" : "row", line);
}

bool is_binary_format(std::string_view start) {
  return is_parquet(start) || is_feather(start) ||
         compression_at(start) != arrow::Compression::UNCOMPRESSED;
}

void bad_input(const fs::path& path, std::string_view what) {
  throw Error(ErrorCategory::input, fmt::format("{}: {}", path.string(), what));
}

void bad_row(const DataFile& file, const BadRow& bad) {
  throw Error(ErrorCategory::input, bad.describe(file.place(bad.line)));
}

std::shared_ptr<arrow::io::InputStream> open_bytes(const fs::path& path, std::uint64_t offset) {
  const auto file = checked(arrow::io::ReadableFile::Open(path), path);
  const auto compression = compression_of(path);
  if (compression == arrow::Compression::UNCOMPRESSED) {
    check(file->Seek(static_cast<std::int64_t>(offset)), path);
    return file;
  }
  const std::shared_ptr codec = checked(arrow::util::Codec::Create(compression), path);
  const auto bytes = checked(arrow::io::CompressedInputStream::Make(codec.get(), file), path);
  // The stream only borrows its codec.
  return {bytes.get(), [bytes, kept = codec](auto* /*borrowed*/) {}};
}

std::vector<DataFile> list_data_files(std::span<const fs::path> paths,
                                      const std::string& encoding) {
  std::vector<DataFile> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    const std::vector<fs::path> found =
        fs::is_directory(path, error) ? files_in(path) : std::vector{path};
    if (files.size() + found.size() > kMaxFiles) {
      bad_input(path, fmt::format("more than the {} files allowed. Join some", kMaxFiles));
    }
    for (const fs::path& each : found) files.push_back(inspect_file(each, path, encoding));
  }
  return files;
}

}  // namespace shardwell::data
