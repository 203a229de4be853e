#include "train/predict/predict.h"

#include <algorithm>
#include <cctype>

#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cluster/secret.h"
#include "serving/serve_model.h"

namespace shardwell::cli {
namespace {

FlagGroup serving_flags() {
  return {
      "Serving over HTTP",
      {{"listen", "HOST:PORT", "Answer by the Open Inference Protocol on this address"},
       {"name", "NAME", "What requests call the model", "model"},
       {"follow", "", "Take up each new save of the job whose folder --model names"},
       {"token-file", "FILE", "The bearer token of requests; needed anywhere but on loopback"}}};
}

int serve_over_http(const Flags& flags, std::optional<double> threshold) {
  if (flags.has("data")) Flags::refuse("data", "with --listen, rows come in requests");
  for (const Flag& flag : csv_flags().flags) {
    if (flags.has(flag.name)) Flags::refuse(flag.name, "with --listen, rows come in requests");
  }
  serving::ServingConfig config{flags.text("model"), flags.has("follow"),
                                threshold,           flags.parsed("listen", cluster::parse_address),
                                flags.text("name"),  std::nullopt};
  const auto fits_a_path = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (!std::ranges::all_of(config.name, fits_a_path) || config.name.empty() ||
      config.name[0] == '.')
    Flags::refuse("name", "use letters, digits, -, _ and dots, with no dot at the start");
  std::error_code ignored;
  if (config.follows && is_regular_file(config.model, ignored))
    Flags::refuse("follow", "give --model the job's folder, which has its checkpoints");
  if (flags.has("token-file")) {
    config.token = flags.parsed("token-file", [](const std::string& file) {
      return cluster::find_secret(file, {}, cluster::process_environment());
    });
  } else if (!config.listen.is_loopback()) {
    Flags::refuse("listen", config.listen.text() +
                                " is not on loopback, so it needs --token-file. Make a token with "
                                "`openssl rand -hex 32`");
  }
  serving::serve_model(config);
  return 0;
}

int predict(const Flags& flags) {
  const auto threshold =
      flags.has("threshold") ? std::optional(flags.share("threshold")) : std::nullopt;
  if (flags.has("listen")) return serve_over_http(flags, threshold);
  for (const Flag& flag : serving_flags().flags) {
    if (flags.has(flag.name)) Flags::refuse(flag.name, "it needs --listen");
  }
  train::predict({flags.text("model"), paths_of(flags, "data"), csv_choices(flags), threshold});
  return 0;
}

}  // namespace

Command predict_command() {
  return {
      "predict",
      "Score a file, each line of standard input as it comes, or requests over HTTP",
      {{"Input",
        {{"model", "PATH",
          "The model.safetensors of a run, the folder that has it, or a checkpoint"},
         {"data", "PATH", "A file or a folder of parts; may be repeated (default standard input)"},
         {"threshold", "F",
          "The probability above which the label is positive (default as trained)"}}},
       csv_flags(),
       serving_flags()},
      predict,
      false};
}

}  // namespace shardwell::cli
