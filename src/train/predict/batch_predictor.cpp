#include "train/predict/batch_predictor.h"

#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <iterator>

#include "data/features/classes.h"
#include "data/formats/cells.h"

namespace shardwell::train {
namespace {

constexpr std::size_t kRowsAtOnce = 256;

/// Quoted if need be, and with an apostrophe before what a spreadsheet would take for a formula.
std::string as_cell(std::string_view text) {
  const bool is_formula =
      text.size() > 1 && text.find_first_of("=+-@\t\r") == 0 && !data::parse_number(text, '.');
  std::string cell = is_formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace

BatchPredictor::BatchPredictor(const StoredModel& model, double threshold)
    : model_(model),
      threshold_(threshold),
      encoder_(model.facts().encoding),
      network_(model.facts().architecture) {
  const data::LabelEncoding& target = model.facts().encoding.target;
  for (const std::string& name : target.classes) labels_.push_back(as_cell(name));
  text_ = target.task == data::TaskKind::regression ? "value\n" : "label,probability\n";

  // oneDNN writes its code at the first product of each shape, which the first line must not wait
  // for.
  data::Row blank;
  blank.numbers.resize(model.facts().encoding.scales.size());
  blank.ids.resize(model.facts().encoding.schema.total(&data::Column::ids));
  blank.bag_sizes.resize(model.facts().encoding.schema.total(&data::Column::bags));
  const std::string header = text_;
  encoder_.append(blank, batch_);
  score_batch();
  text_ = header;
}

void BatchPredictor::answer(const data::Row& row) {
  const auto& [schema, scales, indices, target] = model_.facts().encoding;
  if (schema.format == data::FileFormat::libsvm && !schema.columns.empty() &&
      !target.classes.empty() && !data::find_class(target, row.label)) {
    throw data::BadRow{
        row.line, "column 1",
        "the model was trained on label:weight, so each line must start with a label"};
  }
  encoder_.append(row, batch_);
  if (batch_.size == kRowsAtOnce) flush();
}

void BatchPredictor::refuse(std::string_view why) {
  score_batch();
  text_ += "error," + as_cell(why) + "\n";
  if (++refusals_ % kRowsAtOnce == 0) flush();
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
  if (batch_.size == 0) return;
  const Architecture& architecture = model_.facts().architecture;
  if (architecture.has_wide_table())
    model_.wide_table().lookup(batch_.ids, network_.wide_rows(batch_));
  if (architecture.has_embeddings())
    model_.embeddings().lookup(batch_.ids, network_.embeddings(batch_));
  const Matrix& outputs = network_.forward(model_.layers(), batch_);
  for (Eigen::Index i = 0; i < outputs.rows(); ++i) print(outputs.row(i));
  batch_.clear();
}

// Probabilities near 0 and 1 keep enough digits to be ranked.
void BatchPredictor::print(Matrix::ConstRowXpr outputs) {
  const ModelMetadata& facts = model_.facts();
  const data::LabelEncoding& target = facts.encoding.target;
  const auto out = std::back_inserter(text_);
  const auto first = static_cast<double>(outputs(0));
  if (target.task == data::TaskKind::regression) {
    // Labels far from 0 need more digits to show their differences.
    const double offset = std::abs(target.mean) / target.deviation;
    const int digits =
        std::min(17, 9 + static_cast<int>(std::log10(std::clamp(offset, 1.0, 1e17))));
    fmt::format_to(out, "{:.{}g}\n", first * target.deviation + target.mean, digits);
  } else if (target.task == data::TaskKind::binary) {
    const double probability = 1 / (1 + std::exp(-(first + facts.logit_offset)));
    fmt::format_to(out, "{},{:.{}g}\n", labels_[probability > threshold_ ? 1 : 0], probability,
                   probability > 0.999 ? 15 : 7);
  } else {
    Eigen::Index likeliest = 0;
    const float top = outputs.maxCoeff(&likeliest);
    fmt::format_to(out, "{},{:.7g}\n", labels_[static_cast<std::size_t>(likeliest)],
                   1 / (outputs.array() - top).exp().sum());
  }
}

}  // namespace shardwell::train
