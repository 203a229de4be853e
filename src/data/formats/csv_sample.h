#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "data/formats/schema.h"
#include "data/io/text_window.h"

// Infers a CSV file's dialect from its first lines.

namespace shardwell::data {

/// How one CSV file is written.
struct CsvDialect {
  char separator = ',';
  std::vector<std::string> header{};  ///< Empty if it has none.
  std::size_t columns = 0;
  std::size_t fields = 0;        ///< In a row. Those after the columns are empty.
  std::vector<char> decimals{};  ///< By field.
  TextPosition data{};           ///< Where the rows begin.
  std::uint64_t title_lines = 0;
  bool takes_quotes = true;
  bool has_quotes = false;
};

/// A file's dialect, and those of its first rows that fit it, with their cells trimmed.
struct CsvSample {
  CsvDialect dialect;
  std::vector<std::vector<std::string>> rows;
  bool is_whole_file = false;
};

/// A file's first lines, from which its format is inferred.
struct FileHead {
  std::string text;
  TextPosition begin;
  std::uint64_t lines = 0;
  bool is_whole_file = false;
};

[[nodiscard]] FileHead read_head(const TextFile& file, std::size_t bytes);

/// The column names or schema that a file is expected to match.
struct ExpectedColumns {
  std::vector<std::string> names;  ///< That a header would have.
  const Schema* schema = nullptr;  ///< Null while that is being worked out.
};

/// Works out the dialect. Throws an input error if numbers can be read in two ways.
[[nodiscard]] CsvSample sample_csv(const std::filesystem::path& path, const FileHead& head,
                                   const CsvOptions& choices, const ExpectedColumns& expected);

}  // namespace shardwell::data
