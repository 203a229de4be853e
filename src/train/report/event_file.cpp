// An event file is a TFRecord file of `Event` protocol buffers. The field numbers are those of
// TensorFlow's event.proto and summary.proto.

#include "train/report/event_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <fstream>
#include <string>
#include <utility>

namespace shardwell::train {
namespace {

namespace fs = std::filesystem;

enum Encoding : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

template <class T>
std::string little_endian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string proto_field(std::uint64_t number, Encoding encoding, const std::string& bytes) {
  return varint(number << 3U | encoding) + (encoding == kDelimited ? varint(bytes.size()) : "") +
         bytes;
}

std::string masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0x82F63B78U;
  }
  return little_endian(std::rotr(~crc, 15) + 0xA282EAD8U);
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event_record(const std::string& fields) {
  const std::string event = proto_field(1, kFixed64, little_endian(wall_time())) + fields;
  const std::string size = little_endian<std::uint64_t>(event.size());
  return size + masked_crc32c(size) + event + masked_crc32c(event);
}

std::string version_record() { return event_record(proto_field(3, kDelimited, "brain.Event:2")); }

std::string scalars_record(std::uint64_t step, const Metrics& metrics) {
  std::string summary;
  for (const Metric& metric : metrics) {
    summary +=
        proto_field(1, kDelimited,
                    proto_field(1, kDelimited, metric.name) +
                        proto_field(2, kFixed32, little_endian(static_cast<float>(metric.value))));
  }
  return event_record(proto_field(2, kVarint, varint(step)) + proto_field(5, kDelimited, summary));
}

std::uint64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const std::uint64_t size = file_size(path, error);
  return error ? 0 : size;
}

/// Keeps the file's first `kept` bytes, and puts these after them.
void continue_file(const fs::path& path, std::uint64_t kept, const std::string& bytes) {
  std::error_code ignored;
  create_directories(path.parent_path(), ignored);
  resize_file(path, kept, ignored);
  std::ofstream file(path, std::ios::binary | std::ios::app);
  file << bytes;
  file.close();
  if (!file) {
    throw Error(ErrorCategory::storage, fmt::format("cannot write {}: {}", path.string(),
                                                    std::generic_category().message(errno)));
  }
}

}  // namespace

// A record's size does not depend on its values, so the file's size says which epochs it has.
void write_epoch_events(const fs::path& folder, std::span<const RunState::Epoch> epochs) {
  const fs::path path = folder / "events.out.tfevents.0.shardwell";
  const std::uint64_t size = size_or_zero(path);
  std::uint64_t kept = 0;
  std::string rest = version_record();
  for (std::size_t i = 0; i < epochs.size(); ++i) {
    if (i > 0 && kept + rest.size() <= size) kept += std::exchange(rest, {}).size();
    Metrics metrics = epochs[i].metrics;
    metrics.push_back({"samples_per_second", epochs[i].samples_per_second});
    rest += scalars_record(i + 1, metrics);
  }
  continue_file(path, kept, rest);
}

void append_events(const fs::path& folder, std::uint64_t step, const Metrics& metrics) {
  static const std::string name =
      fmt::format("events.out.tfevents.{:.0f}.{}", wall_time(), getpid());
  const std::uint64_t size = size_or_zero(folder / name);
  continue_file(folder / name, size,
                (size == 0 ? version_record() : "") + scalars_record(step, metrics));
}

}  // namespace shardwell::train
