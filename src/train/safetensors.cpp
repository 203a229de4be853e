#include "train/safetensors.h"

#include <nlohmann/json.hpp>

#include "shardwell/error.h"

namespace shardwell::train {

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     std::span<const Entry> entries,
                                     const std::map<std::string, std::string>& metadata)
    : file_(path) {
  nlohmann::ordered_json header{{"__metadata__", metadata}};
  for (const Entry& entry : entries) {
    std::uint64_t bytes = entry.type == Type::float32 ? sizeof(float) : sizeof(std::uint64_t);
    for (const std::uint64_t extent : entry.shape) bytes *= extent;
    header[entry.name] = {{"dtype", entry.type == Type::float32 ? "F32" : "U64"},
                          {"shape", entry.shape},
                          {"data_offsets", {missing_, missing_ + bytes}}};
    missing_ += bytes;
  }
  std::string text = header.dump();
  text.append((8 - text.size() % 8) % 8, ' ');  // So that a mapped file's elements are aligned.
  const std::uint64_t length = text.size();
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(text);
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  file_.write(bytes);
  missing_ -= bytes.size();
}

void SafetensorsWriter::commit() {
  if (missing_ != 0) throw Error(ErrorCategory::internal, "a model does not match its header");
  file_.commit();
}

}  // namespace shardwell::train
