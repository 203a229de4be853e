#include "checkpoint/format.h"

#include <fmt/format.h>
#include <xxhash.h>

#include "checkpoint/cbor.h"

namespace shardwell::checkpoint {
namespace {

constexpr std::uint64_t kMagic = 0x4C45574452414853;  // "SHARDWEL"
constexpr std::size_t kHeadBytes = sizeof kMagic + sizeof kFormatVersion;
constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kMostManifestBytes = std::uint64_t{1} << 30U;

template <class T>
void append_cbor(const T& value, wire::Bytes& out) {
  const std::vector<std::uint8_t> encoded = Cbor::to_cbor(to_cbor(value));
  const auto bytes = std::as_bytes(std::span(encoded));
  out.insert(out.end(), bytes.begin(), bytes.end());
}

/// Stops a parse at a map, which we never write, and at nesting that would exhaust the stack.
class ShapeCheck final : public nlohmann::json_sax<Cbor> {
 public:
  bool start_array(std::size_t /*size*/) override { return ++depth_ < kDeepest; }
  bool end_array() override { return depth_-- > 0; }
  bool start_object(std::size_t /*size*/) override { return false; }
  bool key(string_t& /*key*/) override { return false; }
  bool end_object() override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Cbor::exception& /*error*/) override {
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

 private:
  static constexpr int kDeepest = 32;
  int depth_ = 0;
};

template <class T>
T parse_cbor(std::span<const std::byte> bytes, const Path& path) try {
  const auto* const first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  ShapeCheck shape;
  if (!Cbor::sax_parse(first, first + bytes.size(), &shape, Cbor::input_format_t::cbor)) {
    throw std::invalid_argument("its structure is unknown");
  }
  T value;
  from_cbor(Cbor::from_cbor(first, first + bytes.size()), value);
  return value;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& fault) {
  throw CorruptCheckpoint(path, fmt::format("cannot be understood: {}", fault.what()));
}

void check_chains(const Manifest& manifest, const Path& path) {
  if (!manifest.chains.empty() && manifest.chains.size() != manifest.parts.size())
    throw CorruptCheckpoint(path, "does not have layers for each part");
  for (const std::vector<wire::LayerInfo>& chain : manifest.chains) {
    for (const wire::LayerInfo& layer : chain) {
      if (!layer.file.starts_with(kLayerPrefix) ||
          layer.file.find_first_not_of("0123456789abcdef-", kLayerPrefix.size()) !=
              std::string::npos)
        throw CorruptCheckpoint(path, "names a file that is no layer");
    }
  }
}

}  // namespace

std::uint64_t checksum_of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

void write_manifest(FileSystem& files, const Path& checkpoint, const Manifest& manifest) {
  wire::Bytes bytes;
  wire::BinaryWriter writer(bytes);
  writer.write(kMagic);
  writer.write(kFormatVersion);
  append_cbor(manifest, bytes);
  writer.write(checksum_of(bytes));
  const auto file = files.create(manifest_path(checkpoint));
  file->append(bytes);
  file->finish();
}

// The checksum comes first, so that a damaged version is not taken for a newer one.
Manifest read_manifest(FileSystem& files, const Path& checkpoint) {
  const Path path = manifest_path(checkpoint);
  const auto file = files.open(path);
  if (!file) throw CorruptCheckpoint(path, "is missing");
  if (file->size() < kHeadBytes + kChecksumBytes) throw CorruptCheckpoint(path, "is cut off");
  if (file->size() > kMostManifestBytes)
    throw CorruptCheckpoint(path, "is larger than any manifest");
  wire::Bytes bytes(file->size());
  file->read(0, bytes);
  const auto sealed = std::span(bytes).first(bytes.size() - kChecksumBytes);
  wire::BinaryReader head(sealed);
  if (head.next<std::uint64_t>() != kMagic ||
      wire::BinaryReader(std::span(bytes).last(kChecksumBytes)).next<std::uint64_t>() !=
          checksum_of(sealed)) {
    throw CorruptCheckpoint(path, "does not match its checksum");
  }
  if (const auto version = head.next<std::uint32_t>(); version == 0 || version > kFormatVersion) {
    throw Error(
        ErrorCategory::input,
        fmt::format("{} has the checkpoint format {}, and this shardwell reads only up to {}. "
                    "Use a newer one",
                    checkpoint.string(), version, kFormatVersion));
  }
  auto manifest = parse_cbor<Manifest>(sealed.subspan(kHeadBytes), path);
  try {
    for (const StoredVariable& variable : manifest.variables) store::check(variable.spec);
  } catch (const Error& fault) {
    throw CorruptCheckpoint(path, fmt::format("has an impossible variable: {}", fault.what()));
  }
  check_chains(manifest, path);
  return manifest;
}

wire::Bytes encode_index(const std::vector<BlockInfo>& blocks) {
  wire::Bytes bytes;
  append_cbor(blocks, bytes);
  return bytes;
}

std::vector<BlockInfo> decode_index(std::span<const std::byte> bytes, const Path& path) {
  return parse_cbor<std::vector<BlockInfo>>(bytes, path);
}

}  // namespace shardwell::checkpoint
