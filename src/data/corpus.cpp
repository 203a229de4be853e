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
  corpus.wholes = {corpus.train};
  if (corpus.validation) corpus.wholes.push_back(corpus.validation);
  if (choices.validation_split > 0) {
    std::tie(corpus.train, corpus.validation) = split(corpus.train, choices.validation_split, seed);
  }
}

Corpus load_images(const DataChoices& choices, std::uint64_t seed, const Encoding* known) {
  const ColumnChoices& columns = choices.columns;
  if (choices.train.size() > 1 || !choices.validation.empty() || choices.positive ||
      choices.task == TaskChoice::regression || columns.label || columns.weight ||
      !columns.categorical.empty() || !columns.numeric.empty() || !columns.ignored.empty()) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} holds IDX files, which bring their own labels and validation set. "
                            "Leave out the other flags for data",
                            choices.train.front().string()));
  }
  IdxFolder folder = read_idx_folder(choices.train.front());
  if (known != nullptr && to_json(*known) != to_json(folder.encoding)) {
    bad_input(choices.train.front(), "its images or classes are not of the model's kind");
  }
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

std::size_t most_numeric_labels(TaskChoice task, const Encoding* known) {
  constexpr std::size_t kMostGuessed = 2048;
  if (known != nullptr &&
      known->target.classes.size() > (task == TaskChoice::automatic ? kMostGuessed : 0))
    return kMaxClasses;
  if (task == TaskChoice::automatic) return kMostGuessed;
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

/// The training rows, in a random order.
struct Sample {
  static constexpr std::uint64_t kRowsForMeans = 65'536;

  TextDataset& whole;
  std::uint64_t rows;
  std::function<std::uint64_t(std::uint64_t)> row_at;
};

/// Sets the scales of the numbers and the label.
void learn_scales(Encoding& encoding, const Sample& sample) {
  fit_scales(encoding, sample.rows, [&](std::uint64_t index) -> const Row& {
    return sample.whole.raw(sample.row_at(index));
  });
  if (encoding.target.task != Task::regression) return;

  const std::uint64_t rows = std::min(sample.rows, Sample::kRowsForMeans);
  double mean = 0;
  double squares = 0;
  for (std::uint64_t i = 0; i < rows; ++i) {  // Welford's method.
    const auto label = static_cast<double>(sample.whole.label(sample.row_at(i)));
    const double before = std::exchange(mean, mean + (label - mean) / static_cast<double>(i + 1));
    squares += (label - before) * (label - mean);
  }
  encoding.target.mean = mean;
  if (squares > 0) encoding.target.deviation = std::sqrt(squares / static_cast<double>(rows));
}

double mean_weight_of(const Sample& sample) {
  double mean = 0;
  for (std::uint64_t i = 0; i < std::min(sample.rows, Sample::kRowsForMeans); ++i) {
    mean += (static_cast<double>(sample.whole.raw(sample.row_at(i)).weight) - mean) /
            static_cast<double>(i + 1);
  }
  if (mean == 0) throw Error(ErrorCategory::input, "--weight: every weight is 0");
  return mean;
}

}  // namespace

Corpus load_corpus(const DataChoices& choices, std::uint64_t seed, const Team& team,
                   const Narrator& say, const Encoding* known) {
  if (holds_idx_files(choices.train.front())) return load_images(choices, seed, known);
  if (known != nullptr && known->schema.format == Format::idx)
    bad_input(choices.train.front(), "it is text, and the model takes IDX images");

  const std::vector<TextFile> files = list_text_files(choices.train);
  const std::vector<TextFile> validation_files = list_text_files(choices.validation);
  std::vector<std::string> columns;  // They are told after the files.
  const ParseRules rules{known != nullptr
                             ? known->schema
                             : infer_schema(files, choices.csv, choices.columns,
                                            [&](auto line) { columns.emplace_back(line); }),
                         choices.skips_bad_rows, most_numeric_labels(choices.task, known)};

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
  encoding.target = known != nullptr ? known->target
                                     : choose_target(*texts.front(), rules.schema, choices.task,
                                                     choices.positive, say);
  std::vector<std::shared_ptr<TextDataset>> sets;
  sets.reserve(texts.size());
  for (auto& text : texts)
    sets.push_back(std::make_shared<TextDataset>(std::move(text), encoding.target));
  corpus.train = sets.front();
  if (sets.size() > 1) corpus.validation = sets.back();
  hold_out(corpus, choices, seed);

  const SampleOrder order(corpus.train->rows(), seed);
  const Sample sample{*sets.front(), corpus.train->rows(), [&](std::uint64_t index) {
                        return corpus.train->source_row(order.at(index));
                      }};
  if (known != nullptr) {
    encoding = *known;
  } else {
    learn_scales(encoding, sample);
  }
  const double mean_weight = rules.schema.count(Kind::weight) > 0 ? mean_weight_of(sample) : 1;
  for (const auto& set : sets) set->set_encoding(encoding, mean_weight);
  if (const auto tamed =
          std::ranges::count_if(encoding.scales, [](const Scale& s) { return s.unit > 0; })) {
    say(fmt::format("{} of {} numbers have heavy tails, which are compressed", tamed,
                    encoding.scales.size()));
  }
  return corpus;
}

}  // namespace shardwell::data
