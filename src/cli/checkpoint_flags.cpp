#include "cli/checkpoint_flags.h"

#include <filesystem>

#include "checkpoint/folder.h"
#include "cli/optimizer_flags.h"
#include "train/model/model_file.h"
#include "train/report/report.h"

namespace shardwell::cli {
namespace {

void read_period(const Flags& flags, Checkpoints& checkpoints) {
  const bool counts_steps =
      flags.text("checkpoint-every").find_first_not_of("0123456789") == std::string::npos;
  checkpoints.every_steps = counts_steps ? flags.whole("checkpoint-every", 0, kMaxSteps) : 0;
  checkpoints.every_seconds = counts_steps ? 0 : flags.seconds("checkpoint-every");
}

/// Of a folder that has both, the checkpoints are better: they have the optimizer's state. But not
/// if their weights had begun to overfit.
std::optional<std::filesystem::path> model_at(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) return path;
  checkpoint::PosixFileSystem files;
  const bool takes_model =
      exists(path / train::kModelFile, ignored) &&
      (checkpoint::checkpoints_at(files, path).empty() || train::has_trained_past_its_model(path));
  return takes_model ? std::optional(path / train::kModelFile) : std::nullopt;
}

}  // namespace

FlagGroup checkpoint_flags() {
  return {"Results and checkpoints",
          {{"out", "DIR", "Where they go. The same command again resumes (default SHARDWELL_OUT)"},
           {"checkpoint-every", "N",
            "Steps, or a time such as 30s, 10m or 2h; 0 for only at the end (default 30s to 10m, "
            "so that saves cost 2% of the time)"},
           {"keep-checkpoints", "N", "How many are kept", "3"},
           {"init-from", "PATH", "Start a new job from another's folder, checkpoint or model"},
           {"trace", "[FILE]",
            "Write a timeline of every rank for Perfetto (default trace.json in --out)"}}};
}

void read_checkpoints(const Flags& flags, bool is_elastic, Options& options,
                      train::TrainConfig& config) {
  if (flags.has("out")) options.out = flags.text("out");
  for (const char* name : {"checkpoint-every", "keep-checkpoints"}) {
    if (flags.has(name) && !config.out && !is_elastic && options.role != Role::ps)
      Flags::refuse(name, "it needs --out");
  }
  options.checkpoints.manual = !is_elastic;
  options.checkpoints.keep = static_cast<int>(flags.whole("keep-checkpoints", 1, 1'000'000));
  if (flags.has("checkpoint-every")) read_period(flags, options.checkpoints);

  if (flags.has("trace")) {
    options.trace = flags.text("trace");
    if (options.trace->empty()) options.trace = config.out.value_or(".") / "trace.json";
  }
  if (!flags.has("init-from")) return;
  const std::filesystem::path source = flags.text("init-from");
  config.init_model = model_at(source);
  if (!config.init_model && is_elastic)
    config.init_model = source / train::kModelFile;  // Servers take no paths.
  if (!config.init_model) options.init_from = source;
}

}  // namespace shardwell::cli
