#include "serving/signature.h"

#include <fmt/format.h>

#include <set>

#include "data/formats/line_parser.h"
#include "data/io/unicode.h"
#include "serving/http.h"

namespace shardwell::serving {
namespace {

data::TableLayout layout_of(const data::Schema& schema, std::vector<std::string> header) {
  const std::size_t fields = schema.columns.size();
  return data::match_columns(
      schema, {',', std::move(header), fields, fields, std::vector(fields, '.')}, false);
}

}  // namespace

Signature::Signature(const data::FeatureEncoding& encoding) : schema_(encoding.schema) {
  if (schema_.format == data::FileFormat::libsvm) {
    inputs_ = {{"features", "BYTES"}};
  } else if (schema_.format == data::FileFormat::idx) {
    inputs_ = {{"image", "FP32", encoding.scales.size()}};
    layout_ = layout_of({.columns = std::vector(encoding.scales.size(),
                                                data::Column{"", data::ColumnKind::number})},
                        {});
  } else {
    describe_columns();
  }
  if (encoding.target.task == data::TaskKind::regression) {
    outputs_ = {{"value"}};
  } else {
    outputs_ = {{"label", "BYTES"}, {"probability"}};
  }
}

void Signature::describe_columns() {
  data::Schema used;
  std::vector<std::string> header;
  std::set<std::string> taken;
  for (std::size_t i = 0; i < schema_.columns.size(); ++i) {
    data::Column column = schema_.columns[i];
    if (column.inputs() == 0) continue;
    if (column.name.empty()) column.name = fmt::format("column{}", i + 1);
    while (!taken.insert(column.name).second) column.name += fmt::format("_{}", i + 1);
    const bool is_number =
        column.kind == data::ColumnKind::number || column.kind == data::ColumnKind::code;
    inputs_.push_back({column.name, is_number ? "FP64" : "BYTES"});
    header.push_back(column.name);
    used.columns.push_back(std::move(column));
  }
  layout_ = layout_of(used, std::move(header));
}

std::vector<const InputTensor*> Signature::match(const InferRequest& request) const {
  std::vector<const InputTensor*> tensors;
  for (const Tensor& input : inputs_) {
    const auto refuse = [&](std::string_view why) {
      throw Refusal(Status::bad_request,
                    fmt::format("the input {} {}", data::in_quotes(input.name), why));
    };
    const auto found = request.inputs.find(input.name);
    if (found == request.inputs.end()) refuse("is missing");
    const InputTensor& tensor = *tensors.emplace_back(&found->second);
    if (tensor.rows != tensors.front()->rows) {
      refuse(fmt::format("has {} rows, but {} has {}", tensor.rows,
                         data::in_quotes(inputs_.front().name), tensors.front()->rows));
    }
    if (tensor.size() != tensor.rows * input.width)
      refuse(fmt::format("must have the shape [rows, {}]", input.width));
  }
  return tensors;
}

void Signature::for_each_row(const InferRequest& request,
                             const std::function<void(const data::Row&)>& visit) const {
  const std::vector<const InputTensor*> tensors = match(request);
  std::optional<data::LineParser> lines;
  if (schema_.format == data::FileFormat::libsvm) lines.emplace(schema_, data::TextOptions{});
  std::vector<std::string_view> cells;
  data::Row row;
  for (std::size_t index = 0; !tensors.empty() && index < tensors.front()->rows; ++index) try {
      cells.clear();
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        for (std::size_t element = 0; element < inputs_[i].width; ++element)
          cells.push_back(tensors[i]->cell(index * inputs_[i].width + element));
      }
      if (lines) {
        lines->parse(cells.front(), index + 1, row);
      } else {
        layout_.parse({cells}, row);
      }
      visit(row);
    } catch (const data::BadRow& bad) {
      throw Refusal(Status::bad_request, bad.describe(fmt::format("row {}", index + 1)));
    }
}

}  // namespace shardwell::serving
