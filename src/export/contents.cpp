#include "export/contents.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "data/io/json.h"
#include "data/io/unicode.h"
#include "shardwell/error.h"

namespace shardwell::exporting {
namespace {

using Variable = CheckpointReader::Variable;

std::string as_utf8(const std::string& name) { return data::is_utf8(name) ? name : escaped(name); }

ExportedTensor tensor_of(std::string name, std::vector<std::uint64_t> shape) {
  ExportedTensor tensor{std::move(name), std::move(shape), 1, std::nullopt};
  for (const std::uint64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(tensor.size, extent, &tensor.size))
      throw std::range_error("a tensor is too large");
  }
  return tensor;
}

ExportedTensor whole(const Variable& variable) {
  ExportedTensor tensor =
      tensor_of(as_utf8(variable.name), {variable.shape.begin(), variable.shape.end()});
  tensor.variable = variable.name;
  return tensor;
}

/// Takes a line, without its end, off the front of the text.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

/// Adds the tensors that a program lists, and returns the names that it gives to tables.
std::map<std::string, std::string> add_listed(const nlohmann::json& list,
                                              const CheckpointReader& checkpoint,
                                              Contents& contents) {
  std::map<std::string, std::string> tables;
  for (const auto& [name, entry] : list.items()) {
    const Variable* variable = nullptr;
    if (entry.contains("variable")) {
      variable = checkpoint.find(entry.at("variable").get<std::string>());
      if (variable == nullptr) continue;  // A table is declared at its first use.
      if (variable->is_table) {
        tables.emplace(variable->name, name);
        continue;
      }
    }
    ExportedTensor tensor = tensor_of(name, data::counts_in(entry.at("shape")));
    tensor.first = data::count_in(entry.at("first"));
    if (variable != nullptr) tensor.variable = variable->name;
    const std::uint64_t room =
        variable != nullptr ? whole(*variable).size : contents.values.size() / sizeof(float);
    if (tensor.first > room || tensor.size > room - tensor.first)
      throw std::range_error(data::in_quotes(name) + " lies outside of its values");
    contents.tensors.push_back(std::move(tensor));
  }
  return tables;
}

}  // namespace

Contents contents_of(const CheckpointReader& checkpoint) try {
  std::string_view text(reinterpret_cast<const char*>(checkpoint.bytes().data()),
                        checkpoint.bytes().size());
  const std::string_view head = take_line(text);
  const bool has_names = head == "shardwell torch 2" || head == "shardwell keras 1";
  Contents contents;
  std::map<std::string, std::string> table_names;
  if (has_names) {
    const auto names = nlohmann::json::parse(take_line(text));
    contents.values = std::as_bytes(std::span(text));
    table_names = add_listed(names.at("export"), checkpoint, contents);
  }
  for (const Variable& variable : checkpoint.variables()) {
    if (variable.is_table) {
      contents.tables.push_back(
          {table_names.try_emplace(variable.name, as_utf8(variable.name)).first->second,
           variable.name, whole(variable).size});
    } else if (!has_names) {
      contents.tensors.push_back(whole(variable));
    }
  }
  return contents;
} catch (const std::exception& fault) {
  throw Error(ErrorCategory::input, fmt::format("the names in {} cannot be read: {}",
                                                checkpoint.path().string(), fault.what()));
}

std::string escaped(std::string_view name) {
  std::string text;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    // Readers of Parquet pass over files whose names start with a dot or an underscore.
    const bool is_safe =
        std::isalnum(byte) != 0 || (!text.empty() && (c == '.' || c == '_' || c == '-'));
    text += is_safe ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return text;
}

}  // namespace shardwell::exporting
