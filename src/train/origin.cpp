#include "train/origin.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "data/fingerprint.h"

namespace shardwell::train {

Origin::Origin(Worker& worker, const Config& config)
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

data::Corpus Origin::load_corpus(const data::Narrator& say) const {
  const data::Encoding* const known = earlier_ ? &earlier_->encoding
                                      : model_ ? &model_->facts().encoding
                                               : nullptr;
  if (known != nullptr && !resumes())
    say("the columns, classes and scaling are those of --init-from");
  std::array token{data::random_token()};
  data::Team team{token[0], [] {}};
  if (!worker_.is_elastic()) {
    worker_.broadcast(token);
    team = {token[0], [this] { worker_.barrier(); }};
  }
  data::DataChoices choices = config_.data;
  choices.default_split = default_split();
  std::optional<data::Corpus> corpus;
  try {
    corpus = data::load_corpus(choices, config_.seed, team, say, known);
  } catch (const Error& error) {
    if (known == nullptr || error.category() != ErrorCategory::input) throw;
    throw Error(
        error.category(),
        resumes() ? fmt::format("{}. It was read as data of the job that is resumed; a different "
                                "job needs another {}",
                                error.what(), worker_.is_elastic() ? "--job" : "folder")
                  : fmt::format("{}. It was read as data of the job in --init-from", error.what()));
  }
  if (corpus->default_split > 0) {
    say(fmt::format("{} rows are held out to find the best epoch{}", corpus->validation->rows(),
                    resumes() ? ", as before" : ". With --epochs N, all rows are trained on"));
  }
  if (worker_.is_elastic()) return std::move(*corpus);

  const auto all = worker_.all_gather(std::vector{data::fingerprint_of(*corpus, config_.data)});
  const auto other = std::ranges::find_if(all, [&](const auto& one) { return one != all.front(); });
  if (other != all.end()) {
    throw Error(ErrorCategory::input,
                fmt::format("worker {} has other data than worker 0, or other flags for it. Give "
                            "every host the same files",
                            other - all.begin()));
  }
  return std::move(*corpus);
}

// A job keeps the rows that it began with, whatever the flags of a later run.
std::optional<double> Origin::default_split() const {
  return resumes() ? earlier_->default_split : config_.data.default_split;
}

RunState Origin::first_state(const data::Corpus& corpus) const {
  RunState state;
  state.model =
      Architecture(config_.model, corpus.encoding, config_.hidden, config_.embedding_dim).flags();
  state.encoding = corpus.encoding;
  state.fingerprint = data::fingerprint_of(corpus, config_.data);
  state.default_split = corpus.default_split;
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
  check_data(corpus, state.fingerprint);
  if (config_.is_unnamed) check_recipe();
  RunState resumed = *earlier_;
  resumed.fingerprint = state.fingerprint;
  resumed.is_fingerprint_sampled = false;
  return resumed;
}

void Origin::check_data(const data::Corpus& corpus, std::uint64_t fingerprint) const {
  if (earlier_->is_fingerprint_sampled)
    fingerprint = data::sampled_fingerprint_of(corpus, config_.data);
  if (fingerprint != earlier_->fingerprint || corpus.default_split != earlier_->default_split) {
    refuse("it has other data, or other flags for the data",
           "; --init-from can carry this one's weights there");
  }
}

// Only the worker that opens a job needs --init-from.
void Origin::check_recipe() const {
  if (!earlier_->recipe) return;
  const auto describe = [](const Recipe& recipe, const std::string& flag) {
    const auto given = recipe.find(flag);
    if (given == recipe.end()) return "no --" + flag;
    return fmt::format("--{}{}{}", flag, given->second.empty() ? "" : " ", given->second);
  };
  Recipe either = *earlier_->recipe;
  either.erase("init-from");
  either.insert(config_.recipe.begin(), config_.recipe.end());
  for (const auto& [flag, value] : either) {
    const std::string before = describe(*earlier_->recipe, flag);
    const std::string now = describe(config_.recipe, flag);
    if (before == now) continue;
    throw Error(ErrorCategory::usage,
                fmt::format("the servers have a job without a name that has {}, where this run has "
                            "{}. Give each run a name in --job, or go on with that one by --job "
                            "default",
                            before, now));
  }
}

RunState Origin::current_state(const data::Corpus& corpus) {
  earlier_ = run_state_in(worker_.recall().bytes);
  if (!earlier_) refuse("another program has begun it");
  return first_state(corpus);
}

void Origin::refuse(const std::string& why, std::string_view other_cure) const {
  if (worker_.is_elastic())
    throw Error(
        ErrorCategory::usage,
        fmt::format("the servers have a different job of this name: {}. Name another in --job",
                    why));
  throw Error(ErrorCategory::usage,
              fmt::format("{} holds a different job: {}. Choose another folder{}",
                          config_.out->string(), why, other_cure));
}

}  // namespace shardwell::train
