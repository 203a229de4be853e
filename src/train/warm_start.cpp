#include "train/warm_start.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "data/fingerprint.h"

namespace shardwell::train {

WarmStart::WarmStart(Worker& worker, const TrainConfig& config)
    : worker_(worker),
      config_(config),
      earlier_(run_state_in((worker.is_elastic() ? worker.recall() : worker.resumed()).bytes)) {
  const Resumed& resumed = worker.resumed();
  if (!earlier_ && resumed.is_inherited) {
    throw Error(ErrorCategory::usage,
                "--init-from: that checkpoint was not written by shardwell train");
  }
  if (!earlier_ && ((resumed.step > 0 && !worker.is_elastic()) || !resumed.bytes.empty()))
    refuse("another program wrote its checkpoints");
  if (resumes()) return;

  std::error_code ignored;
  if ((worker.is_chief() || worker.is_elastic()) && config.out &&
      std::filesystem::exists(*config.out / kModelFile, ignored)) {
    throw Error(
        ErrorCategory::usage,
        fmt::format(
            "{} holds a different job: it has a model and no checkpoint. Choose another folder",
            config.out->string()));
  }
  if (config.init_model) model_ = std::make_unique<StoredModel>(*config.init_model);
}

data::TrainingData WarmStart::load_training_data(const data::Logger& logger) const {
  const data::FeatureEncoding* const known = earlier_ ? &earlier_->encoding
                                             : model_ ? &model_->facts().encoding
                                                      : nullptr;
  if (known != nullptr && !resumes())
    logger("the columns, classes and scaling are those of --init-from");
  std::array token{data::random_token()};
  data::LoaderGroup team{token[0], [] {}};
  if (!worker_.is_elastic()) {
    worker_.broadcast(token);
    team = {token[0], [this] { worker_.barrier(); }};
  }
  data::DataOptions choices = config_.data;
  choices.default_split = default_split();
  std::optional<data::TrainingData> training_data;
  try {
    training_data = data::load_training_data(choices, config_.seed, team, logger, known);
  } catch (const Error& error) {
    if (known == nullptr || error.category() != ErrorCategory::input) throw;
    throw Error(
        error.category(),
        resumes() ? fmt::format("{}. It was read as data of the job that is resumed; a different "
                                "job needs another {}",
                                error.what(), worker_.is_elastic() ? "--job" : "folder")
                  : fmt::format("{}. It was read as data of the job in --init-from", error.what()));
  }
  if (training_data->default_split > 0) {
    logger(fmt::format("{} rows are held out to find the best epoch{}",
                       training_data->validation->rows(),
                       resumes() ? ", as before" : ". With --epochs N, all rows are trained on"));
  }
  if (worker_.is_elastic()) return std::move(*training_data);

  const auto all =
      worker_.all_gather(std::vector{data::fingerprint_of(*training_data, config_.data)});
  const auto other = std::ranges::find_if(all, [&](const auto& one) { return one != all.front(); });
  if (other != all.end()) {
    throw Error(ErrorCategory::input,
                fmt::format("worker {} has other data than worker 0, or other flags for it. Give "
                            "every host the same files",
                            other - all.begin()));
  }
  return std::move(*training_data);
}

// A job keeps the rows that it began with, whatever the flags of a later run.
std::optional<double> WarmStart::default_split() const {
  return resumes() ? earlier_->default_split : config_.data.default_split;
}

RunState WarmStart::first_state(const data::TrainingData& training_data) const {
  RunState state;
  state.model =
      Architecture(config_.model, training_data.encoding, config_.hidden, config_.embedding_dim)
          .flags();
  state.encoding = training_data.encoding;
  state.fingerprint = data::fingerprint_of(training_data, config_.data);
  state.default_split = training_data.default_split;
  state.recipe = config_.recipe;

  const std::string& before = earlier_ ? earlier_->model
                              : model_ ? model_->facts().architecture.flags()
                                       : state.model;
  if (before != state.model) {
    const std::string why = fmt::format("it has {}, not {}", before, state.model);
    if (resumes()) refuse(why);
    throw Error(ErrorCategory::usage, fmt::format("--init-from: {}. Give the same", why));
  }
  if (!resumes()) return state;
  check_data(training_data, state.fingerprint);
  check_loss_flags();
  if (config_.is_unnamed) check_recipe();
  RunState resumed = *earlier_;
  resumed.fingerprint = state.fingerprint;
  resumed.is_fingerprint_sampled = false;
  return resumed;
}

void WarmStart::check_data(const data::TrainingData& training_data,
                           std::uint64_t fingerprint) const {
  if (earlier_->is_fingerprint_sampled)
    fingerprint = data::sampled_fingerprint_of(training_data, config_.data);
  if (fingerprint != earlier_->fingerprint ||
      training_data.default_split != earlier_->default_split) {
    refuse("it has other data, or other flags for the data",
           "; --init-from can carry this one's weights there");
  }
}

static std::string describe_flag(const TrainingFlags& flags, const std::string& name) {
  const auto given = flags.find(name);
  if (given == flags.end()) return "no --" + name;
  return fmt::format("--{}{}{}", name, given->second.empty() ? "" : " ", given->second);
}

// These flags change what the model's outputs mean, so weights trained without them are of no use.
void WarmStart::check_loss_flags() const {
  if (!earlier_->recipe) return;
  for (const char* name : {"resample", "class-weight"}) {
    const std::string before = describe_flag(*earlier_->recipe, name);
    if (before != describe_flag(config_.recipe, name))
      refuse("it has " + before, "; --init-from can carry this one's weights there");
  }
}

// Only the worker that opens a job needs --init-from.
void WarmStart::check_recipe() const {
  if (!earlier_->recipe) return;
  TrainingFlags either = *earlier_->recipe;
  either.erase("init-from");
  either.insert(config_.recipe.begin(), config_.recipe.end());
  for (const auto& [flag, value] : either) {
    const std::string before = describe_flag(*earlier_->recipe, flag);
    const std::string now = describe_flag(config_.recipe, flag);
    if (before == now) continue;
    throw Error(ErrorCategory::usage,
                fmt::format("the servers have a job without a name that has {}, where this run has "
                            "{}. Give each run a name in --job, or go on with that one by --job "
                            "default",
                            before, now));
  }
}

RunState WarmStart::current_state(const data::TrainingData& training_data) {
  earlier_ = run_state_in(worker_.recall().bytes);
  if (!earlier_) refuse("another program has begun it");
  return first_state(training_data);
}

void WarmStart::refuse(const std::string& why, std::string_view other_cure) const {
  if (worker_.is_elastic())
    throw Error(ErrorCategory::usage,
                fmt::format("the servers have a different job {}: {}. Name another in --job",
                            config_.is_unnamed ? "without a name" : "of this name", why));
  throw Error(ErrorCategory::usage,
              fmt::format("{} holds a different job: {}. Choose another folder{}",
                          config_.out->string(), why, other_cure));
}

}  // namespace shardwell::train
