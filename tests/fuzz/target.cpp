#include "tests/fuzz/target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <iterator>
#include <stdexcept>

#include "checkpoint/format.h"
#include "data/cache/parse_cache_dir.h"

namespace shardwell::fuzz {
namespace {

constexpr std::string_view kBetweenParts = "<part>";

}  // namespace

bool takes(const Target& target, std::string_view input) {
  try {
    target.feed(input);
    return true;
  } catch (const checkpoint::CorruptCheckpoint& /*damage*/) {
    return false;
  } catch (const Error& error) {
    if (error.category() == ErrorCategory::usage || error.category() == ErrorCategory::input ||
        std::string_view(error.what()).ends_with("a malformed message")) {
      return false;
    }
    throw;
  }
}

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(fmt::format("expected that {}", what));
}

std::vector<std::string> parts_of(std::string_view input, std::size_t count) {
  std::vector<std::string> parts(count);
  for (std::string& part : parts) {
    part = input.substr(0, input.find(kBetweenParts));
    input.remove_prefix(std::min(input.size(), part.size() + kBetweenParts.size()));
  }
  return parts;
}

std::string joined(const std::vector<std::string>& parts) {
  return fmt::to_string(fmt::join(parts, kBetweenParts));
}

std::filesystem::path scratch_file(const std::filesystem::path& name, std::string_view content) {
  static const data::ParseCacheDir scratch(std::nullopt, data::random_token());
  std::filesystem::path path = scratch.folder() / name;
  create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::string sample(const std::filesystem::path& name) {
  std::ifstream file(SHARDWELL_SAMPLES / name, std::ios::binary);
  expect(file.is_open(), "the sample is there");
  return {std::istreambuf_iterator<char>(file), {}};
}

wire::Bytes as_bytes(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

std::string as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace shardwell::fuzz
