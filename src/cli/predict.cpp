#include "train/predict/predict.h"

#include "cli/commands.h"
#include "cli/data_flags.h"

namespace shardwell::cli {
namespace {

int predict(const Flags& flags) {
  train::PredictConfig config{flags.text("model"), paths_of(flags, "data"), csv_choices(flags), {}};
  if (flags.has("threshold")) config.threshold = flags.share("threshold");
  train::predict(config);
  return 0;
}

}  // namespace

Command predict_command() {
  return {
      "predict",
      "Score a file, or each line of standard input as it comes",
      {{"Input",
        {{"model", "FILE", "The model.safetensors of a run, or the folder that has it"},
         {"data", "PATH", "A file or a folder of parts; may be repeated (default standard input)"},
         {"threshold", "F",
          "The probability above which the label is positive (default as trained)"}}},
       csv_flags()},
      predict,
      false};
}

}  // namespace shardwell::cli
