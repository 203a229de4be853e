#include "train/model/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "data/io/json.h"
#include "shardwell/error.h"

namespace shardwell::train {
namespace {

using Type = TensorEntry::Type;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // As in the format's own library.

const char* name_of(Type type) {
  return type == Type::float32 ? "F32" : type == Type::uint64 ? "U64" : "I64";
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

std::uint64_t size_of(const TensorEntry& entry) {
  std::uint64_t bytes = entry.type == Type::float32 ? sizeof(float) : sizeof(std::uint64_t);
  for (const std::uint64_t extent : entry.shape) {
    require(!__builtin_mul_overflow(bytes, extent, &bytes),
            "the tensor " + entry.name + " is too large");
  }
  return bytes;
}

}  // namespace

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     std::vector<TensorEntry> entries, const Metadata& metadata)
    : file_(path) {
  // The format allows no gaps, so the wider elements go first.
  std::ranges::stable_sort(entries, std::greater(), &TensorEntry::type);
  nlohmann::json header{{"__metadata__", metadata}};
  std::uint64_t size = 0;
  for (const TensorEntry& entry : entries) {
    const Gap gap = unwritten_[entry.name] = {size, size + size_of(entry)};
    header[entry.name] = {{"dtype", name_of(entry.type)},
                          {"shape", entry.shape},
                          {"data_offsets", {gap.begin, gap.end}}};
    size = gap.end;
  }
  std::string text = header.dump();
  text.append((8 - text.size() % 8) % 8, ' ');
  const std::uint64_t length = text.size();
  if (length > kMaxHeaderBytes) {
    throw Error(ErrorCategory::input,
                "the names of the columns and classes do not fit a model's header");
  }
  file_.write(std::as_bytes(std::span(&length, 1)));
  file_.write(text);
  data_offset_ = sizeof length + length;
}

void SafetensorsWriter::write(const std::string& name, std::span<const std::byte> bytes) {
  std::uint64_t& begin = unwritten_.at(name).begin;
  file_.write_at(data_offset_ + begin, bytes);
  begin += bytes.size();
}

void SafetensorsWriter::commit() {
  for (const auto& [name, gap] : unwritten_) {
    if (gap.begin != gap.end)
      throw Error(ErrorCategory::internal, name + " does not match the model's header");
  }
  file_.commit();
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  require(file_.size() > 8 && file_.as<char>()[8] == '{', "it is not a safetensors file");
  const std::uint64_t length = file_.as<std::uint64_t>().front();
  require(length <= std::min<std::uint64_t>(kMaxHeaderBytes, file_.size() - 8),
          "it is cut off in its header");
  const auto text = file_.as<char>().subspan(8, length);
  const auto data = file_.as<std::byte>().subspan(8 + length);

  const auto header = nlohmann::json::parse(text.begin(), text.end());
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      entry.get_to(metadata_);
      continue;
    }
    const std::uint64_t begin = data::count_in(entry.at("data_offsets").at(0));
    const std::uint64_t end = data::count_in(entry.at("data_offsets").at(1));
    require(begin <= end && end <= data.size(), "it is cut off in the tensor " + name);
    tensors_[name] = {entry.at("dtype"), data::counts_in(entry.at("shape")),
                      data.subspan(begin, end - begin)};
  }
}

const SafetensorsFile::Stored& SafetensorsFile::find(const std::string& name) const {
  require(has(name), "it has no tensor " + name);
  return tensors_.at(name);
}

std::uint64_t SafetensorsFile::extent(const std::string& name, std::size_t dimension) const {
  require(dimension < find(name).shape.size(), "the tensor " + name + " has the wrong shape");
  return find(name).shape[dimension];
}

template <class T>
std::span<const T> SafetensorsFile::elements(const TensorEntry& expected) const {
  const auto& [type, shape, bytes] = find(expected.name);
  require(type == name_of(expected.type) && shape == expected.shape &&
              bytes.size() == size_of(expected),
          "the tensor " + expected.name + " has the wrong type or shape");
  require(reinterpret_cast<std::uintptr_t>(bytes.data()) % sizeof(T) == 0,
          "the tensor " + expected.name + " is not aligned");
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

std::span<const float> SafetensorsFile::floats(const std::string& name,
                                               const std::vector<std::uint64_t>& shape) const {
  return elements<float>({name, Type::float32, shape});
}

std::span<const std::uint64_t> SafetensorsFile::ids(const std::string& name) const {
  return elements<std::uint64_t>({name, Type::uint64, {extent(name, 0)}});
}

}  // namespace shardwell::train
