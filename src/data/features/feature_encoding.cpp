#include "data/features/feature_encoding.h"

#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/io/json.h"

namespace shardwell::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeatureScale, center, unit, mean, deviation, flags_missing)

namespace {

using nlohmann::json;

// In the order of each enumeration.
constexpr std::array kFormats{"csv", "libsvm", "idx"};
constexpr std::array kKinds{"number", "category", "label", "weight", "ignored",
                            "code",   "time",     "list",  "text"};
constexpr std::array kDateOrders{"unknown", "day-first", "month-first"};
constexpr std::array kTasks{"binary", "multiclass", "regression"};

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

template <class Enum, class Words>
Enum parse(const Words& words, const json& word) {
  const auto found = std::ranges::find(words, word.get<std::string>());
  require(found != words.end(), "it has the unknown word " + word.dump());
  return static_cast<Enum>(found - words.begin());
}

}  // namespace

std::string to_json(const FeatureEncoding& encoding) {
  const auto& [schema, scales, indices, target] = encoding;
  json columns = json::array();
  for (const auto& [name, kind, origin, date_order] : schema.columns) {
    columns.push_back(
        {{"name", name}, {"kind", kKinds.at(static_cast<std::size_t>(kind))}, {"origin", origin}});
    if (kind == ColumnKind::time)
      columns.back()["dates"] = kDateOrders.at(static_cast<std::size_t>(date_order));
  }
  return json{{"format", kFormats.at(static_cast<std::size_t>(schema.format))},
              {"separator", std::string(1, schema.separator)},
              {"decimal", std::string(1, schema.decimal)},
              {"quotes", schema.takes_quotes},
              {"columns", columns},
              {"scales", scales},
              {"indices", indices},
              {"task", kTasks.at(static_cast<std::size_t>(target.task))},
              {"classes", target.classes},
              {"label_mean", target.mean},
              {"label_deviation", target.deviation}}
      .dump();
}

FeatureEncoding encoding_from_json(std::string_view text) {
  const json all = json::parse(text);
  FeatureEncoding encoding;
  auto& [schema, scales, indices, target] = encoding;
  schema.format = parse<FileFormat>(kFormats, all.at("format"));
  schema.separator = all.at("separator").get<std::string>().at(0);
  schema.decimal = all.at("decimal").get<std::string>().at(0);
  schema.takes_quotes = all.value("quotes", true);
  for (const json& column : all.at("columns")) {
    schema.columns.push_back({column.at("name"), parse<ColumnKind>(kKinds, column.at("kind")),
                              column.at("origin"),
                              parse<DateOrder>(kDateOrders, column.value("dates", "unknown"))});
  }
  all.at("scales").get_to(scales);
  indices = counts_in(all.at("indices"));
  target = {parse<TaskKind>(kTasks, all.at("task")), all.at("classes"), all.at("label_mean"),
            all.at("label_deviation")};

  const bool is_libsvm = schema.format == FileFormat::libsvm;
  require(scales.size() == (is_libsvm ? indices.size() : schema.total(&Column::numbers)),
          "its scales do not match its columns");
  require(target.task == TaskKind::regression ||
              (target.task == TaskKind::binary ? target.classes.size() == 2
                                               : target.classes.size() > 2),
          "its classes do not match its task");
  return encoding;
}

}  // namespace shardwell::data
