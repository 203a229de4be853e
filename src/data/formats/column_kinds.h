#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/formats/csv_sample.h"
#include "data/formats/schema.h"

// Infers which CSV columns are numbers, categories and the label.

namespace shardwell::data {

/// The names that make a column the label when the user names none.
[[nodiscard]] std::vector<std::string> label_names();

/// Gives each column of a sample its kind. Throws a usage error for choices that do not fit it.
/// If the sample `is_all_data`, categories that never repeat are known to be of no use.
[[nodiscard]] Schema infer_schema(const std::filesystem::path& path, const CsvSample& sample,
                                  bool is_all_data, const ColumnOptions& choices);

/// Lines that say what the columns were taken for, and which look as if they should be left out.
[[nodiscard]] std::vector<std::string> describe_columns(const Schema& schema,
                                                        const CsvSample& sample,
                                                        const ColumnOptions& choices);

}  // namespace shardwell::data
