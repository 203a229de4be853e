#include "wire/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "shardwell/queue.h"
#include "store/spec.h"
#include "wire/archive.h"

namespace shardwell {
namespace {

struct TypeFacts {
  std::string_view name;
  std::size_t bytes;
};

constexpr auto kTypes = std::to_array<TypeFacts>({{"float32", 4},
                                                  {"float64", 8},
                                                  {"float16", 2},
                                                  {"bfloat16", 2},
                                                  {"int32", 4},
                                                  {"int64", 8},
                                                  {"uint8", 1},
                                                  {"bool", 1}});
constexpr std::size_t kMaxFields = 1024;

[[noreturn]] void misused(const std::string& why) { throw Error(ErrorCategory::usage, why); }

const TypeFacts& facts_of(Type type) {
  const auto index = static_cast<std::size_t>(type);
  if (index >= kTypes.size()) misused(fmt::format("{} is not a type of elements", index));
  return kTypes.at(index);
}

std::string in_words(Type type, const Shape& shape) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : shape.extents())
    extents.push_back(extent == kAnyExtent ? "any" : std::to_string(extent));
  return fmt::format("{}[{}]", facts_of(type).name, fmt::join(extents, ", "));
}

bool fits(const Array& array, const Field& field) {
  return array.type() == field.type &&
         std::ranges::equal(
             array.shape().extents(), field.shape.extents(),
             [](auto own, auto wanted) { return wanted == kAnyExtent || own == wanted; });
}

}  // namespace

Array::Array(Type type, Shape shape, std::span<const std::byte> bytes)
    : type_(type), shape_(std::move(shape)) {
  std::uint64_t needed = facts_of(type).bytes;
  bool is_valid = true;
  for (const std::int64_t extent : shape_.extents())
    is_valid = is_valid && extent >= 0 && !__builtin_mul_overflow(needed, extent, &needed);
  if (!is_valid || needed != bytes.size())
    misused(fmt::format("{} bytes are no array of {}", bytes.size(), in_words(type, shape_)));
  bytes_.assign(bytes.begin(), bytes.end());
}

void Array::check_type(Type wanted) const {
  if (wanted != type_) {
    misused(fmt::format("an array of {} was read as {}", in_words(type_, shape_),
                        facts_of(wanted).name));
  }
}

std::string_view to_string(Type type) { return facts_of(type).name; }
std::size_t element_bytes(Type type) { return facts_of(type).bytes; }

std::string wire::layout_of(std::span<const Field> fields) {
  if (fields.empty() || fields.size() > kMaxFields)
    misused(fmt::format("a queue must have 1 to {} fields, not {}", kMaxFields, fields.size()));
  std::set<std::string_view> names;
  std::vector<std::string> parts;
  for (const auto& [name, type, shape] : fields) {
    store::check_name(name);
    if (!names.insert(name).second) misused(fmt::format("a queue has two fields \"{}\"", name));
    if (shape.extents().size() > store::kMaxDimensions ||
        std::ranges::any_of(shape.extents(), [](auto extent) { return extent < kAnyExtent; }))
      misused(fmt::format("the field \"{}\" cannot be {}", name, in_words(type, shape)));
    parts.push_back(fmt::format("{}: {}", name, in_words(type, shape)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string wire::encode_record(const Record& record, std::span<const Field> fields,
                                std::string_view queue) {
  if (record.size() != fields.size()) {
    misused(fmt::format("a record of {} arrays was pushed to the queue \"{}\", which takes {}: {}",
                        record.size(), queue, fields.size(), layout_of(fields)));
  }
  Bytes bytes;
  BinaryWriter writer(bytes);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (!fits(record[i], fields[i])) {
      misused(fmt::format("\"{}\" of a record is {}, but the queue \"{}\" takes {}", fields[i].name,
                          in_words(record[i].type(), record[i].shape()), queue,
                          in_words(fields[i].type, fields[i].shape)));
    }
    writer.write(record[i].shape().extents());
    if (bytes.size() + sizeof(std::uint32_t) + record[i].bytes().size() > kMaxRecordBytes) {
      misused(fmt::format("a record for the queue \"{}\" is over the limit of {} bytes", queue,
                          kMaxRecordBytes));
    }
    writer.write(record[i].bytes());
  }
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Record wire::decode_record(std::string_view bytes, std::span<const Field> fields) {
  BinaryReader reader(std::as_bytes(std::span(bytes)));
  Record record;
  record.reserve(fields.size());
  for (const Field& field : fields) {
    Shape shape = reader.next<std::vector<std::int64_t>>();
    record.emplace_back(field.type, std::move(shape), reader.next<std::span<const std::byte>>());
    if (!fits(record.back(), field)) malformed();
  }
  return record;
}

}  // namespace shardwell
