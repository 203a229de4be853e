#include "train/predict/batch_predictor.h"

#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <iterator>

#include "data/formats/cells.h"
#include "shardwell/error.h"

namespace shardwell::train {
namespace {

/// Quoted if need be, and with an apostrophe before what a spreadsheet would take for a formula.
std::string as_cell(std::string_view text) {
  const bool is_formula =
      text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !data::parse_number(text, '.');
  std::string cell = is_formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace

BatchPredictor::BatchPredictor(const TrainedModel& model, std::optional<double> threshold)
    : target_(model.facts().encoding.target),
      scorer_(model, threshold),
      text_(target_.task == data::TaskKind::regression ? "value\n" : "label,probability\n") {
  for (const std::string& name : target_.classes) labels_.push_back(as_cell(name));
}

void BatchPredictor::answer(const data::Row& row) {
  scorer_.add(row);
  if (scorer_.waiting() == Scorer::kRowsAtOnce) flush();
}

void BatchPredictor::refuse(std::string_view why) {
  score_batch();
  text_ += "error," + as_cell(why) + "\n";
  if (++refusals_ % Scorer::kRowsAtOnce == 0) flush();
}

void BatchPredictor::flush() {
  score_batch();
  if (std::fwrite(text_.data(), 1, text_.size(), stdout) < text_.size() ||
      std::fflush(stdout) != 0) {
    throw Error(ErrorCategory::storage,
                "cannot write the predictions: " + std::generic_category().message(errno));
  }
  text_.clear();
}

void BatchPredictor::score_batch() {
  for (const Prediction& prediction : scorer_.score()) print(prediction);
}

void BatchPredictor::print(const Prediction& prediction) {
  const auto out = std::back_inserter(text_);
  if (target_.task == data::TaskKind::regression) {
    // Labels far from 0 need more digits to show their differences.
    const double offset = std::abs(target_.mean) / target_.deviation;
    const int digits =
        std::min(17, 9 + static_cast<int>(std::log10(std::clamp(offset, 1.0, 1e17))));
    fmt::format_to(out, "{:.{}g}\n", prediction.value, digits);
  } else {
    // Probabilities near 1 keep enough digits to be ranked.
    const bool is_near_one = target_.task == data::TaskKind::binary && prediction.value > 0.999;
    fmt::format_to(out, "{},{:.{}g}\n", labels_[prediction.label], prediction.value,
                   is_near_one ? 15 : 7);
  }
}

}  // namespace shardwell::train
