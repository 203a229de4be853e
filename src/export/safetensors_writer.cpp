#include <algorithm>
#include <set>

#include "data/io/unicode.h"
#include "export/writers.h"
#include "shardwell/error.h"
#include "train/model/safetensors.h"

namespace shardwell::exporting {
namespace {

std::vector<train::TensorEntry> entries_of(const CheckpointReader& checkpoint,
                                           const Contents& contents) {
  using Type = train::TensorEntry::Type;
  std::vector<train::TensorEntry> entries;
  entries.reserve(contents.tensors.size() + 2 * contents.tables.size());
  for (const ExportedTensor& tensor : contents.tensors)
    entries.push_back({tensor.name, Type::float32, tensor.shape});
  for (const ExportedTable& table : contents.tables) {
    const std::uint64_t rows = checkpoint.size(table.variable);
    entries.push_back({table.name + ".ids", Type::int64, {rows}});
    entries.push_back({table.name + ".rows", Type::float32, {rows, table.width}});
  }
  std::set<std::string_view> taken{"__metadata__"};
  for (const train::TensorEntry& entry : entries) {
    if (!taken.insert(entry.name).second) {
      throw Error(ErrorCategory::input,
                  "two entries of the file would be called " + data::in_quotes(entry.name));
    }
  }
  return entries;
}

}  // namespace

void write_safetensors(const CheckpointReader& checkpoint, const Contents& contents,
                       const std::filesystem::path& path) {
  constexpr std::uint64_t kElementsAtOnce = std::uint64_t{4} << 20U;
  train::SafetensorsWriter file(path, entries_of(checkpoint, contents),
                                {{"format", "pt"}, {"step", std::to_string(checkpoint.step())}});
  std::vector<float> elements;
  for (const auto& [name, shape, size, variable, first] : contents.tensors) {
    if (!variable) {
      file.write(name, contents.values.subspan(first * sizeof(float), size * sizeof(float)));
      continue;
    }
    for (std::uint64_t done = 0; done < size; done += elements.size()) {
      elements.resize(std::min(kElementsAtOnce, size - done));
      checkpoint.read(*variable, elements, first + done);
      file.write(name, std::as_bytes(std::span(elements)));
    }
  }
  for (const ExportedTable& table : contents.tables) {
    checkpoint.scan(table.variable,
                    [&](std::span<const std::uint64_t> ids, std::span<const float> rows) {
                      file.write(table.name + ".ids", std::as_bytes(ids));
                      file.write(table.name + ".rows", std::as_bytes(rows));
                    });
  }
  file.commit();
}

}  // namespace shardwell::exporting
