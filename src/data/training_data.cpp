#include "data/training_data.h"

#include <fmt/format.h>

#include <exception>
#include <unordered_set>
#include <utility>

#include "data/features/scaling.h"
#include "data/formats/idx_folder.h"
#include "data/sampling/shuffle.h"
#include "data/sampling/validation_split.h"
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

void hold_out(TrainingData& training_data, const DataOptions& choices, std::uint64_t seed) {
  training_data.wholes = {training_data.train};
  if (training_data.validation) training_data.wholes.push_back(training_data.validation);
  if (!training_data.validation && choices.validation_split == 0)
    training_data.default_split =
        choices.default_split.value_or(split_for(training_data.train->rows()));
  if (const double share = std::max(choices.validation_split, training_data.default_split);
      share > 0)
    std::tie(training_data.train, training_data.validation) =
        split(training_data.train, share, seed);
}

TrainingData load_images(const DataOptions& choices, std::uint64_t seed,
                         const FeatureEncoding* known) {
  if (choices.train.size() > 1 || !choices.validation.empty() || choices.positive ||
      choices.task == TaskChoice::regression || !choices.columns.empty()) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} holds IDX files, which bring their own labels and validation set. "
                            "Leave out the other flags for data",
                            choices.train.front().string()));
  }
  IdxFolder folder = read_idx_folder(choices.train.front());
  if (known != nullptr && to_json(*known) != to_json(folder.encoding)) {
    bad_input(choices.train.front(), "its images or classes are not of the model's kind");
  }
  TrainingData training_data{nullptr, std::move(folder.encoding), std::move(folder.train),
                             std::move(folder.validation)};
  hold_out(training_data, choices, seed);
  return training_data;
}

std::size_t most_numeric_labels(TaskChoice task, const FeatureEncoding* known) {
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
void together(const LoaderGroup& group, Stage stage) {
  std::exception_ptr failure;
  try {
    stage();
  } catch (const Error& /*rethrown*/) {
    failure = std::current_exception();
  }
  group.barrier();
  if (failure) std::rethrow_exception(failure);
}

/// The text files of a job, and how they are to be parsed.
struct TextInput {
  std::vector<DataFile> files;
  std::vector<DataFile> validation_files;
  ParseRules rules{};
  std::vector<std::string> column_lines{};  ///< What to tell of the columns, after the files.
};

/// Collective: the training text, and then the validation text if there is any.
std::vector<std::unique_ptr<ParsedText>> parse(const TextInput& input, const DataOptions& choices,
                                               const LoaderGroup& group,
                                               std::unique_ptr<ParseCacheDir>& cache_dir,
                                               const Logger& logger) {
  std::vector<std::unique_ptr<ParsedText>> texts;
  const auto add = [&](Paths paths, std::span<const DataFile> files) {
    auto sources = open_sources(files, input.rules.schema, choices.text, true, logger);
    if (sources.empty()) bad_input(paths.front(), "the file holds no data");
    texts.emplace_back(std::make_unique<ParsedText>(std::move(sources), input.rules, *cache_dir))
        ->hash_share();
  };
  const auto stage = [&](const std::function<void(ParsedText&)>& call) {
    together(group, [&] {
      for (const auto& text : texts) call(*text);
    });
  };
  together(group, [&] {
    cache_dir = std::make_unique<ParseCacheDir>(choices.cache, group.token);
    add(choices.train, input.files);
    for (const std::string& line : input.column_lines) logger("  " + line);
    if (!input.validation_files.empty()) add(choices.validation, input.validation_files);
  });
  stage(&ParsedText::parse_share);
  stage(&ParsedText::mend);
  stage([&](ParsedText& text) { text.open(logger); });
  stage(&ParsedText::keep);
  cache_dir->clear_early();
  return texts;
}

/// Collective: the data, whose encoding has its schema and its classes, and no scales.
TrainingData read_text(const TextInput& input, const DataOptions& choices, std::uint64_t seed,
                       const LoaderGroup& group, const Logger& logger,
                       const FeatureEncoding* known) {
  TrainingData training_data{nullptr, {input.rules.schema}};
  auto texts = parse(input, choices, group, training_data.cache_dir, logger);
  LabelEncoding& target = training_data.encoding.target;
  target = known != nullptr ? known->target
                            : choose_target(*texts.front(), input.rules.schema, choices.task,
                                            choices.positive, logger);
  training_data.train = std::make_shared<TextDataset>(std::move(texts.front()), target);
  if (texts.size() > 1)
    training_data.validation = std::make_shared<TextDataset>(std::move(texts.back()), target);
  hold_out(training_data, choices, seed);
  return training_data;
}

/// The training rows of text data, unscaled and in a random order.
class ShuffledRows {
 public:
  static constexpr std::uint64_t kRowsForMeans = 65'536;

  ShuffledRows(const TrainingData& training_data, std::uint64_t seed)
      : whole_(dynamic_cast<TextDataset&>(*training_data.wholes.front())),
        train_(*training_data.train),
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

/// Ignores those of these category columns whose values hardly repeat in all the data. Returns true
/// if there were any.
bool ignore_unique(Schema& schema, const std::vector<std::size_t>& columns, TextDataset& data,
                   const Logger& logger) {
  constexpr std::uint64_t kIdsKept = 200'000;
  const std::uint64_t one_in =
      1 + data.rows() / kIdsKept;  // By id, so that its repeats are kept too.
  const Schema parsed = schema;
  for (const std::size_t column : columns) {
    const std::size_t field =
        Schema{.columns = {parsed.columns.begin(),
                           parsed.columns.begin() + static_cast<std::ptrdiff_t>(column)}}
            .total(&Column::ids);
    std::unordered_set<std::uint64_t> ids;
    std::uint64_t repeats = 0;
    for (std::uint64_t row = 0; row < data.rows() && 100 * repeats < kIdsKept; ++row) {
      if (const std::uint64_t id = data.raw(row).ids[field];
          id % one_in == 0 && !ids.insert(id).second)
        ++repeats;
    }
    if (100 * repeats >= ids.size() || schema.total(&Column::inputs) == 1) continue;
    schema.columns[column].kind = ColumnKind::ignored;
    logger(
        fmt::format("column {} is ignored, since its values hardly repeat. --ignore {} would save "
                    "a pass over the data",
                    column + 1, column + 1));
  }
  return schema.total(&Column::ids) < parsed.total(&Column::ids);
}

/// Sets the scales of the numbers and the label.
void learn_scales(FeatureEncoding& encoding, const ShuffledRows& sample) {
  fit_scales(encoding, sample.rows(), std::cref(sample));
  if (encoding.target.task != TaskKind::regression) return;

  const std::uint64_t rows = std::min(sample.rows(), ShuffledRows::kRowsForMeans);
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

double mean_weight_of(const ShuffledRows& sample) {
  double mean = 0;
  for (std::uint64_t i = 0; i < std::min(sample.rows(), ShuffledRows::kRowsForMeans); ++i)
    mean += (sample(i).weight - mean) / static_cast<double>(i + 1);
  if (mean == 0) throw Error(ErrorCategory::input, "--weight: every weight is 0");
  return mean;
}

}  // namespace

TrainingData load_training_data(const DataOptions& choices, std::uint64_t seed,
                                const LoaderGroup& group, const Logger& logger,
                                const FeatureEncoding* known) {
  if (holds_idx_files(choices.train.front())) return load_images(choices, seed, known);
  if (known != nullptr && known->schema.format == FileFormat::idx)
    bad_input(choices.train.front(), "it is text, and the model takes IDX images");

  const std::string& charset = choices.text.encoding;
  TextInput input{list_data_files(choices.train, charset),
                  list_data_files(choices.validation, charset)};
  const InferredSchema inferred = known != nullptr
                                      ? InferredSchema{known->schema}
                                      : infer_schema(input.files, choices.text, choices.columns);
  input.rules = {inferred.schema, choices.skips_bad_rows, most_numeric_labels(choices.task, known)};
  input.column_lines = inferred.lines;
  TrainingData training_data = read_text(input, choices, seed, group, logger, known);
  const bool has_moved =
      known == nullptr && move_origins(input.rules.schema, training_data.train->rows(),
                                       ShuffledRows(training_data, seed));
  if (ignore_unique(input.rules.schema, inferred.maybe_unique,
                    dynamic_cast<TextDataset&>(*training_data.wholes.front()), logger) ||
      has_moved) {
    training_data = read_text(
        input, choices, seed, {group.token + 1, group.barrier}, [](auto /*told*/) {}, known);
  }

  FeatureEncoding& encoding = training_data.encoding;
  const ShuffledRows sample(training_data, seed);
  if (known != nullptr) {
    encoding = *known;
  } else {
    learn_scales(encoding, sample);
  }
  const double mean_weight =
      encoding.schema.count(ColumnKind::weight) > 0 ? mean_weight_of(sample) : 1;
  for (const auto& whole : training_data.wholes)
    dynamic_cast<TextDataset&>(*whole).set_encoding(encoding, mean_weight);
  if (const auto tamed = std::ranges::count_if(encoding.scales,
                                               [](const FeatureScale& s) { return s.unit > 0; })) {
    logger(fmt::format("{} of {} numbers have heavy tails, which are compressed", tamed,
                       encoding.scales.size()));
  }
  return training_data;
}

}  // namespace shardwell::data
