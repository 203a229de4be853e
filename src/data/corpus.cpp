#include "data/corpus.h"

#include <fmt/format.h>

#include <exception>
#include <utility>

#include "data/idx_folder.h"
#include "data/scaling.h"
#include "data/shuffle.h"
#include "data/split.h"
#include "data/text_dataset.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

using Paths = std::span<const std::filesystem::path>;

void hold_out(Corpus& corpus, const DataChoices& choices, std::uint64_t seed) {
  if (choices.validation_split > 0) {
    std::tie(corpus.train, corpus.validation) = split(corpus.train, choices.validation_split, seed);
  }
}

Corpus load_images(const DataChoices& choices, std::uint64_t seed) {
  const ColumnChoices& columns = choices.columns;
  if (choices.train.size() > 1 || !choices.validation.empty() || choices.positive ||
      choices.task == TaskChoice::regression || columns.label || columns.weight ||
      !columns.categorical.empty() || !columns.ignored.empty()) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} holds IDX files, which bring their own labels and validation set. "
                            "Leave out the other flags for data",
                            choices.train.front().string()));
  }
  IdxFolder folder = read_idx_folder(choices.train.front());
  Corpus corpus{nullptr, std::move(folder.encoding), std::move(folder.train),
                std::move(folder.validation)};
  hold_out(corpus, choices, seed);
  return corpus;
}

std::unique_ptr<ParsedText> plan_parsing(Paths paths, std::span<const TextFile> files,
                                         const DataChoices& choices, const ParseRules& rules,
                                         const Workshop& workshop, const Narrator& say) {
  auto sources = open_sources(files, rules.schema, choices.csv, true, say);
  if (sources.empty()) bad_input(paths.front(), "the file holds no data");
  return std::make_unique<ParsedText>(std::move(sources), rules, workshop);
}

std::size_t most_numeric_labels(TaskChoice task) {
  if (task == TaskChoice::automatic) return 2048;
  return task == TaskChoice::classification ? kMaxClasses : 0;
}

/// Runs a stage, and waits for the other workers even if it fails: its files must not be removed
/// under them, or their errors would hide this one.
template <class Stage>
void together(const Team& team, Stage stage) {
  std::exception_ptr failure;
  try {
    stage();
  } catch (const Error& /*rethrown*/) {
    failure = std::current_exception();
  }
  team.barrier();
  if (failure) std::rethrow_exception(failure);
}

/// Sets the scales of the numbers and the label, and returns the mean weight.
double learn_scales(Encoding& encoding, TextDataset& whole, const Dataset& train,
                    std::uint64_t seed) {
  const SampleOrder order(train.rows(), seed);
  const auto row_at = [&](std::uint64_t index) { return train.source_row(order.at(index)); };
  fit_scales(encoding, train.rows(),
             [&](std::uint64_t index) -> const Row& { return whole.raw(row_at(index)); });

  const std::uint64_t rows = std::min<std::uint64_t>(train.rows(), 65'536);
  double mean_weight = 0;
  double mean = 0;
  double squares = 0;
  for (std::uint64_t i = 0; i < rows; ++i) {  // Welford's method.
    const auto count = static_cast<double>(i + 1);
    const auto label = static_cast<double>(whole.label(row_at(i)));
    const double before = std::exchange(mean, mean + (label - mean) / count);
    squares += (label - before) * (label - mean);
    mean_weight += (static_cast<double>(whole.raw(row_at(i)).weight) - mean_weight) / count;
  }
  if (encoding.target.task == Task::regression) {
    encoding.target.mean = mean;
    if (squares > 0) encoding.target.deviation = std::sqrt(squares / static_cast<double>(rows));
  }
  if (mean_weight == 0) throw Error(ErrorCategory::input, "--weight: every weight is 0");
  return mean_weight;
}

}  // namespace

Corpus load_corpus(const DataChoices& choices, std::uint64_t seed, const Team& team,
                   const Narrator& say) {
  if (holds_idx_files(choices.train.front())) return load_images(choices, seed);

  const std::vector<TextFile> files = list_text_files(choices.train);
  const std::vector<TextFile> validation_files = list_text_files(choices.validation);
  std::vector<std::string> columns;  // They are told after the files.
  const ParseRules rules{infer_schema(files, choices.csv, choices.columns,
                                      [&](auto line) { columns.emplace_back(line); }),
                         choices.skips_bad_rows, most_numeric_labels(choices.task)};

  Corpus corpus{nullptr, {rules.schema}};
  std::vector<std::unique_ptr<ParsedText>> texts;
  together(team, [&] {
    corpus.workshop = std::make_unique<Workshop>(choices.cache, team.token);
    texts.push_back(plan_parsing(choices.train, files, choices, rules, *corpus.workshop, say));
    for (const std::string& line : columns) say("  " + line);
    if (!validation_files.empty()) {
      texts.push_back(plan_parsing(choices.validation, validation_files, choices, rules,
                                   *corpus.workshop, say));
    }
    for (const auto& text : texts) text->parse_share();
  });
  together(team, [&] {
    for (const auto& text : texts) text->mend();
  });
  together(team, [&] {
    for (const auto& text : texts) text->open(say);
  });
  together(team, [&] {
    for (const auto& text : texts) corpus.workshop->keep(text->fingerprint());
  });
  corpus.workshop->clear_early();

  Encoding& encoding = corpus.encoding;
  encoding.target =
      choose_target(*texts.front(), rules.schema, choices.task, choices.positive, say);
  std::vector<std::shared_ptr<TextDataset>> sets;
  sets.reserve(texts.size());
  for (auto& text : texts)
    sets.push_back(std::make_shared<TextDataset>(std::move(text), encoding.target));
  corpus.train = sets.front();
  if (sets.size() > 1) corpus.validation = sets.back();
  hold_out(corpus, choices, seed);

  const double mean_weight = learn_scales(encoding, *sets.front(), *corpus.train, seed);
  for (const auto& set : sets) set->set_encoding(encoding, mean_weight);
  if (const auto tamed =
          std::ranges::count_if(encoding.scales, [](const Scale& s) { return s.unit > 0; })) {
    say(fmt::format("{} of {} numbers have heavy tails, which are compressed", tamed,
                    encoding.scales.size()));
  }
  return corpus;
}

}  // namespace shardwell::data
