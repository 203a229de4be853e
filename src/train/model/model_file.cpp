#include "train/model/model_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/formats/cells.h"
#include "data/io/data_files.h"

namespace shardwell::train {
namespace {

using namespace std::string_literals;
using Type = TensorEntry::Type;

/// Format 2 only adds kinds of columns, so a model without those stays readable by 0.1.0.
const char* format_for(const data::Schema& schema) {
  const auto is_new = [](const data::Column& column) {
    return column.kind >= data::ColumnKind::code;
  };
  return std::ranges::any_of(schema.columns, is_new) ? "2" : "1";
}

const std::string& entry_of(const SafetensorsFile& file, const std::string& key) {
  const auto found = file.metadata().find(key);
  if (found == file.metadata().end()) throw std::runtime_error("its metadata has no " + key);
  return found->second;
}

double number_of(const SafetensorsFile& file, const std::string& key) {
  const auto number = data::parse_number(entry_of(file, key), '.');
  if (!number || !std::isfinite(*number))
    throw std::runtime_error("its " + key + " is not a number");
  return *number;
}

ModelMetadata facts_of(const SafetensorsFile& file) {
  if (const std::string& format = entry_of(file, "shardwell_format");
      format != "1" && format != "2") {
    throw std::runtime_error(fmt::format("it has the format {}, which needs a newer shardwell",
                                         data::in_quotes(format)));
  }
  const auto name = std::ranges::find(kModelNames, entry_of(file, "model"));
  if (name == kModelNames.end()) throw std::runtime_error("its kind of model is unknown");

  std::vector<std::size_t> hidden;
  while (file.has(fmt::format("fc{}.bias", hidden.size() + 2))) {
    hidden.push_back(file.extent(fmt::format("fc{}.bias", hidden.size() + 1), 0));
  }
  const std::string rows = kEmbeddingTable + ".rows"s;
  const std::size_t embedding_dim = file.has(rows) ? file.extent(rows, 1) : 1;
  if (std::ranges::count(hidden, 0) > 0 || embedding_dim == 0 || embedding_dim > (1U << 16U)) {
    throw std::runtime_error("it has a layer of an impossible width");
  }
  data::FeatureEncoding encoding = data::encoding_from_json(entry_of(file, "encoding"));
  Architecture architecture(static_cast<ModelKind>(name - kModelNames.begin()), encoding, hidden,
                            embedding_dim);
  return {std::move(encoding), std::move(architecture), number_of(file, "logit_offset"),
          number_of(file, "threshold")};
}

StoredTable table_of(const SafetensorsFile& file, const std::string& name, std::size_t width) {
  const auto ids = file.ids(name + ".ids");
  return {ids, file.floats(name + ".rows", {ids.size(), width})};
}

std::string name_in_file(const Table& table) {
  return table.name().substr(table.name().rfind('/') + 1);
}

// Keys are spread evenly, so the place is known to within about the square root of their number.
// Searching outwards from there touches few pages of the file.
const std::uint64_t* find(std::span<const std::uint64_t> ids, std::uint64_t id) {
  const std::uint64_t key = row_key(id);
  const auto guess = static_cast<std::size_t>(__uint128_t{key} * ids.size() >> 64U);
  std::size_t begin = guess;
  std::size_t end = guess;
  for (std::size_t step = 16; begin > 0 && row_key(ids[begin]) > key; step *= 4) {
    end = begin;
    begin -= std::min(begin, step);
  }
  for (std::size_t step = 16; end < ids.size() && row_key(ids[end]) <= key; step *= 4) {
    begin = end;
    end = std::min(ids.size(), end + step);
  }
  const auto near = ids.subspan(begin, end - begin);
  const auto found =
      std::ranges::lower_bound(near, key, {}, [](std::uint64_t any) { return row_key(any); });
  return found != near.end() && *found == id ? &*found : nullptr;
}

}  // namespace

// Weights are stored as [outputs, inputs], which is how torch.nn.Linear holds them.
void write_model(const std::filesystem::path& path, const ModelMetadata& facts, Mlp::Layers layers,
                 std::span<const Table> tables) {
  const auto shapes = facts.architecture.layers();
  std::vector<TensorEntry> entries;
  for (const auto& [name, inputs, outputs] : shapes) {
    entries.push_back({name + ".weight", Type::float32, {outputs, inputs}});
    entries.push_back({name + ".bias", Type::float32, {outputs}});
  }
  for (const Table& table : tables) {
    const std::uint64_t rows = table.size();
    entries.push_back({name_in_file(table) + ".ids", Type::uint64, {rows}});
    entries.push_back({name_in_file(table) + ".rows", Type::float32, {rows, table.width()}});
  }
  SafetensorsWriter file(path, entries,
                         {{"format", "pt"},
                          {"shardwell_format", format_for(facts.encoding.schema)},
                          {"model", std::string(facts.architecture.name())},
                          {"encoding", data::to_json(facts.encoding)},
                          {"logit_offset", fmt::to_string(facts.logit_offset)},
                          {"threshold", fmt::to_string(facts.threshold)}});

  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Matrix transposed = as_matrix(layers[i].weight, shapes[i].inputs).transpose();
    file.write(shapes[i].name + ".weight", std::as_bytes(Buffer<const float>(transposed).span()));
    file.write(shapes[i].name + ".bias", std::as_bytes(layers[i].bias));
  }
  for (const Table& table : tables) {
    table.scan([&](std::span<const std::uint64_t> ids, std::span<const float> rows) {
      file.write(name_in_file(table) + ".ids", std::as_bytes(ids));
      file.write(name_in_file(table) + ".rows", std::as_bytes(rows));
    });
  }
  file.commit();
}

void StoredTable::lookup(std::span<const std::uint64_t> wanted, std::span<float> into) const {
  std::ranges::fill(into, 0.0F);
  if (ids.empty()) return;
  const std::size_t width = rows.size() / ids.size();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (const std::uint64_t* found = find(ids, wanted[i])) {
      std::copy_n(&rows[static_cast<std::size_t>(found - ids.data()) * width], width,
                  &into[i * width]);
    }
  }
}

StoredModel::StoredModel(const std::filesystem::path& path) try
    : file_(path), metadata_(facts_of(file_)) {
  const Architecture& architecture = metadata_.architecture;
  for (const auto& [name, inputs, outputs] : architecture.layers()) {
    const auto stored = as_matrix(file_.floats(name + ".weight", {outputs, inputs}), outputs);
    const Matrix& weight = weights_.emplace_back(stored.transpose());
    layers_.push_back(
        {Buffer<const float>(weight).span(), file_.floats(name + ".bias", {outputs})});
  }
  if (architecture.has_wide_table())
    wide_table_ = table_of(file_, kWideTable, architecture.outputs);
  if (architecture.has_embeddings())
    embeddings_ = table_of(file_, kEmbeddingTable, architecture.embedding_dim);
} catch (const Error& /*names_the_file*/) {
  throw;
} catch (const std::exception& fault) {
  data::bad_input(path, fmt::format("not a model that shardwell can use: {}", fault.what()));
}

}  // namespace shardwell::train
