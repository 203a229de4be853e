#include "data/io/text_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "data/formats/cells.h"
#include "data/io/input_file.h"

namespace shardwell::data {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::size_t kMaxFiles = 20'000;  // Each takes up to two of a process's 65,530 mappings.

struct ForeignFormat {
  std::string_view magic;
  std::size_t offset;
  std::string_view name;
  std::string_view cure;
};

constexpr std::string_view kFromPandas = "Write it as CSV, with pandas' to_csv for example";
constexpr auto kForeign = std::to_array<ForeignFormat>({
    {"PAR1\x15", 0, "Parquet", "Convert it: pandas.read_parquet(FILE).to_csv(OUT, index=False)"},
    {"ARROW1", 0, "Arrow (Feather)",
     "Convert it: pandas.read_feather(FILE).to_csv(OUT, index=False)"},
    {"Obj\x01", 0, "Avro", kFromPandas},
    {"\x89HDF", 0, "HDF5", kFromPandas},
    {"\x93NUMPY", 0, "NumPy", "Convert it: numpy.savetxt(OUT, numpy.load(FILE), delimiter=',')"},
    {"\x80\x04\x95", 0, "pickle", kFromPandas},
    {"\x80\x05\x95", 0, "pickle", kFromPandas},
    {"SQLite format 3", 0, "SQLite", "Export a table: sqlite3 -header -csv FILE 'select * from T'"},
    {"PK\x03\x04", 0, "zip or Excel", "Unzip it, or save the sheet as CSV"},
    {"\xD0\xCF\x11\xE0", 0, "Excel", "Save the sheet as CSV"},
    {"1AY&SY", 4, "bzip2", "Unpack it with bunzip2, or use gzip"},
    {"\xFD\x37zXZ", 0, "xz", "Unpack it with unxz, or use gzip"},
    {"\x28\xB5\x2F\xFD", 0, "zstd", "Unpack it with unzstd, or use gzip"},
    {"ustar\0"sv, 257, "tar", "Unpack it with tar xf, and name the folder"},
    {"ustar  \0"sv, 257, "tar", "Unpack it with tar xf, and name the folder"},
    {"\0\0\x08"sv, 0, "IDX", "Name the folder that holds it"},
    {"%PDF-", 0, "PDF", "Export the table as CSV"},
    {"{\"", 0, "JSON", "Convert it: pandas.read_json(FILE, lines=True).to_csv(OUT, index=False)"},
    {"{\n", 0, "JSON", "Convert it: pandas.read_json(FILE).to_csv(OUT, index=False)"},
    {"[\n", 0, "JSON", "Convert it: pandas.read_json(FILE).to_csv(OUT, index=False)"},
    {"[{", 0, "JSON", "Convert it: pandas.read_json(FILE).to_csv(OUT, index=False)"},
    {"<?xml", 0, "XML", kFromPandas},
    {"<!DOCTYPE", 0, "HTML", "A download may have failed"},
    {"<html", 0, "HTML", "A download may have failed"},
    {"@relation", 0, "ARFF", "Keep only the lines after @data"},
    {"@RELATION", 0, "ARFF", "Keep only the lines after @data"},
    {"version https://git-lfs", 0, "Git LFS pointer", "Fetch the data with git lfs pull"},
});

void refuse_foreign(const fs::path& path, std::string_view start) {
  const auto refuse = [&](std::string_view name, std::string_view cure) {
    bad_input(path, fmt::format("its format is {}, and shardwell reads CSV, TSV and LIBSVM, plain "
                                "or gzip. {}",
                                name, cure));
  };
  for (const auto& [magic, offset, name, cure] : kForeign) {
    if (start.substr(std::min(offset, start.size())).starts_with(magic)) refuse(name, cure);
  }
  const std::string extension = folded(path.extension().string());
  if (extension == ".parquet" && start.starts_with("PAR1"))
    refuse(kForeign[0].name, kForeign[0].cure);
  if (extension == ".orc") refuse("ORC", kFromPandas);
  if (extension.starts_with(".tfrec")) refuse("TFRecord", kFromPandas);
}

void detect_encoding(TextFile& file, std::string_view start) {
  const auto has_zeros_from = [&](std::size_t first) {
    return start.size() >= 4 && start[first] == 0 && start[first + 2] == 0 &&
           start[1 - first] != 0 && start[3 - first] != 0;
  };
  if (start.starts_with("\xFF\xFE\0\0"sv)) {
    file.encoding = "UTF-32LE";
    file.unit = 4;
  } else if (start.starts_with("\xFF\xFE") || has_zeros_from(1)) {
    file.encoding = "UTF-16LE";
    file.unit = 2;
  } else if (start.starts_with("\xFE\xFF") || has_zeros_from(0)) {
    file.encoding = "UTF-16BE";
    file.unit = 2;
  } else if (start.find('\0') != std::string_view::npos) {
    bad_input(file.path, "it is not text. shardwell reads CSV, TSV and LIBSVM, plain or gzip");
  }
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

TextFile inspect_file(const fs::path& path) {
  std::error_code error;
  const bool is_regular = fs::is_regular_file(path, error);
  if (error) bad_input(path, error.message());
  if (!is_regular) bad_input(path, "a pipe or device cannot be read twice. Save it to a file");

  InputFile input(path);
  TextFile file{path, fs::file_size(path), input.is_packed()};
  std::string start(1024, '\0');
  start.resize(input.read(std::as_writable_bytes(std::span(start))));
  refuse_foreign(path, start);
  detect_encoding(file, start);
  return file;
}

std::vector<TextFile> list_text_files(std::span<const fs::path> paths) {
  std::vector<TextFile> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    const std::vector<fs::path> found =
        fs::is_directory(path, error) ? files_in(path) : std::vector{path};
    if (files.size() + found.size() > kMaxFiles) {
      bad_input(path, fmt::format("more than the {} files allowed. Join some", kMaxFiles));
    }
    for (const fs::path& each : found) files.push_back(inspect_file(each));
  }
  return files;
}

}  // namespace shardwell::data
