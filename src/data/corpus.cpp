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

/// Enough rows to tell one epoch from the next, and no more.
double split_for(std::uint64_t rows) {
  constexpr std::uint64_t kFewestRows = 50;
  constexpr double kMostHeld = 100'000;
  return rows < kFewestRows ? 0 : std::min(0.1, kMostHeld / static_cast<double>(rows));
}

void hold_out(Corpus& corpus, const DataChoices& choices, std::uint64_t seed) {
  corpus.wholes = {corpus.train};
  if (corpus.validation) corpus.wholes.push_back(corpus.validation);
  if (!corpus.validation && choices.validation_split == 0)
    corpus.default_split = choices.default_split.value_or(split_for(corpus.train->rows()));
  if (const double share = std::max(choices.validation_split, corpus.default_split); share > 0)
    std::tie(corpus.train, corpus.validation) = split(corpus.train, share, seed);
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

/// The text files of a job, and how they are to be parsed.
struct TextInput {
  std::vector<TextFile> files;
  std::vector<TextFile> validation_files;
  ParseRules rules{};
  std::vector<std::string> column_lines{};  ///< What to tell of the columns, after the files.
};

/// Collective: the training text, and then the validation text if there is any.
std::vector<std::unique_ptr<ParsedText>> parse(const TextInput& input, const DataChoices& choices,
                                               const Team& team,
                                               std::unique_ptr<Workshop>& workshop,
                                               const Narrator& say) {
  std::vector<std::unique_ptr<ParsedText>> texts;
  const auto add = [&](Paths paths, std::span<const TextFile> files) {
    auto sources = open_sources(files, input.rules.schema, choices.csv, true, say);
    if (sources.empty()) bad_input(paths.front(), "the file holds no data");
    texts.emplace_back(std::make_unique<ParsedText>(std::move(sources), input.rules, *workshop))
        ->hash_share();
  };
  const auto stage = [&](const std::function<void(ParsedText&)>& call) {
    together(team, [&] {
      for (const auto& text : texts) call(*text);
    });
  };
  together(team, [&] {
    workshop = std::make_unique<Workshop>(choices.cache, team.token);
    add(choices.train, input.files);
    for (const std::string& line : input.column_lines) say("  " + line);
    if (!input.validation_files.empty()) add(choices.validation, input.validation_files);
  });
  stage(&ParsedText::parse_share);
  stage(&ParsedText::mend);
  stage([&](ParsedText& text) { text.open(say); });
  stage(&ParsedText::keep);
  workshop->clear_early();
  return texts;
}

/// Collective: a corpus whose encoding has its schema and its classes, and no scales.
Corpus read_text(const TextInput& input, const DataChoices& choices, std::uint64_t seed,
                 const Team& team, const Narrator& say, const Encoding* known) {
  Corpus corpus{nullptr, {input.rules.schema}};
  auto texts = parse(input, choices, team, corpus.workshop, say);
  Target& target = corpus.encoding.target;
  target = known != nullptr ? known->target
                            : choose_target(*texts.front(), input.rules.schema, choices.task,
                                            choices.positive, say);
  corpus.train = std::make_shared<TextDataset>(std::move(texts.front()), target);
  if (texts.size() > 1)
    corpus.validation = std::make_shared<TextDataset>(std::move(texts.back()), target);
  hold_out(corpus, choices, seed);
  return corpus;
}

/// The training rows of a corpus of text, as they were parsed, in a random order.
class Sample {
 public:
  static constexpr std::uint64_t kRowsForMeans = 65'536;

  Sample(const Corpus& corpus, std::uint64_t seed)
      : whole_(dynamic_cast<TextDataset&>(*corpus.wholes.front())),
        train_(*corpus.train),
        order_(train_.rows(), seed) {}

  [[nodiscard]] std::uint64_t rows() const { return train_.rows(); }
  [[nodiscard]] const Row& operator()(std::uint64_t index) const {
    return whole_.raw(row_at(index));
  }
  [[nodiscard]] double label(std::uint64_t index) const { return whole_.raw_label(row_at(index)); }

 private:
  [[nodiscard]] std::uint64_t row_at(std::uint64_t index) const {
    return train_.source_row(order_.at(index));
  }

  TextDataset& whole_;
  const Dataset& train_;
  SampleOrder order_;
};

/// Sets the scales of the numbers and the label.
void learn_scales(Encoding& encoding, const Sample& sample) {
  fit_scales(encoding, sample.rows(), std::cref(sample));
  if (encoding.target.task != Task::regression) return;

  const std::uint64_t rows = std::min(sample.rows(), Sample::kRowsForMeans);
  double mean = 0;
  double squares = 0;
  for (std::uint64_t i = 0; i < rows; ++i) {  // Welford's method.
    const double label = sample.label(i);
    const double before = std::exchange(mean, mean + (label - mean) / static_cast<double>(i + 1));
    squares += (label - before) * (label - mean);
  }
  encoding.target.mean = mean;
  if (squares > 0) encoding.target.deviation = std::sqrt(squares / static_cast<double>(rows));
}

double mean_weight_of(const Sample& sample) {
  double mean = 0;
  for (std::uint64_t i = 0; i < std::min(sample.rows(), Sample::kRowsForMeans); ++i)
    mean += (sample(i).weight - mean) / static_cast<double>(i + 1);
  if (mean == 0) throw Error(ErrorCategory::input, "--weight: every weight is 0");
  return mean;
}

}  // namespace

Corpus load_corpus(const DataChoices& choices, std::uint64_t seed, const Team& team,
                   const Narrator& say, const Encoding* known) {
  if (holds_idx_files(choices.train.front())) return load_images(choices, seed, known);
  if (known != nullptr && known->schema.format == Format::idx)
    bad_input(choices.train.front(), "it is text, and the model takes IDX images");

  TextInput input{list_text_files(choices.train), list_text_files(choices.validation)};
  input.rules = {known != nullptr
                     ? known->schema
                     : infer_schema(input.files, choices.csv, choices.columns,
                                    [&](auto line) { input.column_lines.emplace_back(line); }),
                 choices.skips_bad_rows, most_numeric_labels(choices.task, known)};
  Corpus corpus = read_text(input, choices, seed, team, say, known);
  if (known == nullptr &&
      move_origins(input.rules.schema, corpus.train->rows(), Sample(corpus, seed))) {
    corpus = read_text(
        input, choices, seed, {team.token + 1, team.barrier}, [](auto /*told*/) {}, known);
  }

  Encoding& encoding = corpus.encoding;
  const Sample sample(corpus, seed);
  if (known != nullptr) {
    encoding = *known;
  } else {
    learn_scales(encoding, sample);
  }
  const double mean_weight = encoding.schema.count(Kind::weight) > 0 ? mean_weight_of(sample) : 1;
  for (const auto& whole : corpus.wholes)
    dynamic_cast<TextDataset&>(*whole).set_encoding(encoding, mean_weight);
  if (const auto tamed =
          std::ranges::count_if(encoding.scales, [](const Scale& s) { return s.unit > 0; })) {
    say(fmt::format("{} of {} numbers have heavy tails, which are compressed", tamed,
                    encoding.scales.size()));
  }
  return corpus;
}

}  // namespace shardwell::data
