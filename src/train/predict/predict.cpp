#include "train/predict/predict.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "data/formats/idx_file.h"
#include "data/formats/idx_folder.h"
#include "data/formats/line_parser.h"
#include "data/formats/source.h"
#include "shardwell/error.h"
#include "train/predict/batch_predictor.h"

namespace shardwell::train {
namespace {

namespace fs = std::filesystem;

void answer_images(const fs::path& path, const data::FeatureEncoding& encoding,
                   BatchPredictor& predictor) {
  const data::IdxFile images(path);
  if (images.width() != encoding.scales.size()) {
    data::bad_input(path, fmt::format("its images have {} values, but the model takes {}",
                                      images.width(), encoding.scales.size()));
  }
  data::Row row;
  row.numbers.resize(images.width());
  for (std::uint64_t item = 0; item < images.items(); ++item) {
    images.read(item, 1, row.numbers);
    predictor.answer(row);
  }
}

/// Returns what was wrong with the first bad row, if there was one.
std::string answer_text(const data::Source& source, BatchPredictor& predictor,
                        data::ParseWarningReport& warnings) {
  const auto reader = source.rows(source.first_row());
  std::string first_fault;
  for (data::Row row;;) {
    try {
      while (reader->next(row)) predictor.answer(row);
      warnings.add(source.file, reader->warnings());
      return first_fault;
    } catch (const data::BadRow& bad) {
      predictor.refuse(bad.describe());
      if (first_fault.empty()) first_fault = bad.describe(source.file.place(bad.line));
      if (bad.can_be_skipped) continue;
      predictor.flush();
      data::bad_row(source.file, bad);
    }
  }
}

void answer_files(std::span<const fs::path> paths, const data::TextOptions& csv,
                  const data::FeatureEncoding& encoding, BatchPredictor& predictor) {
  const auto logger = [](std::string_view line) { fmt::print(stderr, "{}\n", line); };
  data::ParseWarningReport warnings;
  std::string first_fault;
  for (const fs::path& path : paths) {
    if (encoding.schema.format == data::FileFormat::idx && data::holds_idx_files(path)) {
      answer_images(data::images_to_predict(path), encoding, predictor);
      continue;
    }
    const auto files = data::list_data_files({&path, 1}, csv.encoding);
    for (const auto& source : data::open_sources(files, encoding.schema, csv, false, logger)) {
      const std::string fault = answer_text(source, predictor, warnings);
      if (first_fault.empty()) first_fault = fault;
    }
  }
  predictor.flush();
  warnings.tell(logger);
  if (const std::uint64_t count = predictor.refusals(); count > 0) {
    throw Error(ErrorCategory::input, fmt::format("{} row{} got an error line, the first at {}",
                                                  count, count == 1 ? "" : "s", first_fault));
  }
}

/// Answers all that has come before it waits for more.
void answer_live(data::LineParser parser, const data::Decoder& decode, BatchPredictor& predictor) {
  std::string line;
  std::uint64_t number = 0;
  data::Row row;
  const auto end_line = [&] {
    try {
      ++number;
      if (parser.parse(line, number, row)) predictor.answer(row);
    } catch (const data::BadRow& bad) {
      predictor.refuse(bad.describe());
    }
    line.clear();
  };

  try {  // Arrow sets its memory up at the first parse, which the first line must not wait for.
    data::LineParser(parser).parse("0", 1, row);
  } catch (const data::BadRow& /*does_not_matter*/) {  // NOLINT(bugprone-empty-catch)
  }
  std::string chunk(std::size_t{64} << 10U, '\0');
  for (char previous = 0;;) {
    predictor.flush();
    const ssize_t count = read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) data::bad_input("standard input", std::generic_category().message(errno));
    if (count == 0) break;
    const std::string_view bytes(chunk.data(), static_cast<std::size_t>(count));
    if (number == 0 && line.empty() && data::is_binary_format(bytes))
      data::bad_input("standard input", "it is Parquet, Feather or compressed. Pass it in --data");
    for (const char c : decode(bytes)) {
      if (c == '\r' || (c == '\n' && previous != '\r')) end_line();
      if (c != '\r' && c != '\n' && line.size() <= data::kMaxRowBytes) line += c;
      previous = c;
    }
  }
  if (!line.empty()) end_line();
  predictor.flush();
}

}  // namespace

void predict(const PredictConfig& config) {
  const std::unique_ptr<const TrainedModel> model = open_model(config.model);
  const data::FeatureEncoding& encoding = model->facts().encoding;
  BatchPredictor predictor(*model, config.threshold);
  if (config.data.empty())
    return answer_live({encoding.schema, config.csv}, data::decoder_for(config.csv.encoding),
                       predictor);
  answer_files(config.data, config.csv, encoding, predictor);
}

}  // namespace shardwell::train
