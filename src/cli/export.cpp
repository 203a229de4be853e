#include <fmt/format.h>

#include <set>

#include "cli/commands.h"
#include "data/io/output_file.h"
#include "data/io/unicode.h"
#include "export/writers.h"
#include "train/model/model_file.h"

namespace shardwell::cli {
namespace {

void export_tables(const CheckpointReader& checkpoint, const exporting::Contents& contents,
                   const std::filesystem::path& folder) {
  if (contents.tables.empty())
    Flags::refuse("parquet", "the job has no tables. --safetensors writes its tensors");
  std::set<std::string_view> names;
  for (const exporting::ExportedTable& table : contents.tables) {
    if (!names.insert(table.name).second)
      Flags::refuse("parquet", "two tables are called " + data::in_quotes(table.name));
  }
  data::prepare_folder(folder, "--parquet");
  for (const exporting::ExportedTable& table : contents.tables) {
    const std::filesystem::path path = folder / (exporting::escaped(table.name) + ".parquet");
    const std::uint64_t rows = exporting::write_parquet(checkpoint, table, path);
    fmt::print("{}: {} rows of {}, of step {}\n", path.string(), rows, table.width,
               checkpoint.step());
  }
}

/// The model that `train` has kept may be of an epoch that no checkpoint has.
bool is_trained_model(const std::filesystem::path& path) try {
  return train::SafetensorsFile(path).metadata().contains("shardwell_format");
} catch (const std::exception& /*it_is_missing_or_something_else*/) {
  return false;
}

int export_checkpoint(const Flags& flags) {
  if (!flags.has("safetensors") && !flags.has("parquet"))
    throw Error(ErrorCategory::usage, "give --safetensors FILE, --parquet DIR, or both");
  if (flags.has("safetensors") && is_trained_model(flags.text("safetensors")))
    Flags::refuse("safetensors", "that is a model of shardwell train. Choose another file");
  const CheckpointReader checkpoint{std::filesystem::path(flags.operand())};
  const exporting::Contents contents = exporting::contents_of(checkpoint);
  if (flags.has("safetensors")) {
    exporting::write_safetensors(checkpoint, contents, flags.text("safetensors"));
    fmt::print("{}: {} tensor(s) and {} table(s), of step {}\n", flags.text("safetensors"),
               contents.tensors.size(), contents.tables.size(), checkpoint.step());
  }
  if (flags.has("parquet")) export_tables(checkpoint, contents, flags.text("parquet"));
  return 0;
}

}  // namespace

Command export_command() {
  return {"export",
          "Write the weights of a checkpoint, or of a job's newest, for other programs",
          {{"Output",
            {{"safetensors", "FILE", "A file for all tensors and tables"},
             {"parquet", "DIR", "A folder for a file of each table"}}}},
          export_checkpoint,
          false,
          "PATH"};
}

}  // namespace shardwell::cli
