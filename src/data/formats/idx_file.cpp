#include "data/formats/idx_file.h"

#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>

#include "data/io/arrow_status.h"
#include "kernels/cpu/kernels.h"

namespace shardwell::data {
namespace {

enum Type : std::uint8_t {
  kUint8 = 0x08,
  kInt8 = 0x09,
  kInt16 = 0x0B,
  kInt32 = 0x0C,
  kFloat32 = 0x0D,
  kFloat64 = 0x0E,
};

constexpr std::size_t kMaxWidth = std::size_t{1} << 18U;

/// Calls `use` with a value of the C++ type that `type` stands for. False if it stands for none.
template <class Use>
bool with_type(std::uint8_t type, Use use) {
  if (type == kUint8)
    use(std::uint8_t{});
  else if (type == kInt8)
    use(std::int8_t{});
  else if (type == kInt16)
    use(std::int16_t{});
  else if (type == kInt32)
    use(std::int32_t{});
  else if (type == kFloat32)
    use(float{});
  else if (type == kFloat64)
    use(double{});
  else
    return false;
  return true;
}

template <class T>
T big_endian(const std::byte* from) {
  std::array<std::byte, sizeof(T)> bytes{};
  std::reverse_copy(from, from + sizeof(T), bytes.begin());
  return std::bit_cast<T>(bytes);
}

struct InputFile {
  std::filesystem::path path;
  std::shared_ptr<arrow::io::InputStream> bytes = open_bytes(path);

  [[nodiscard]] std::size_t read(std::span<std::byte> into) const {
    return static_cast<std::size_t>(checked(bytes->Read(std::ssize(into), into.data()), path));
  }
};

std::array<std::byte, 4> header_word(const InputFile& input) {
  std::array<std::byte, 4> word{};
  if (input.read(word) < word.size()) bad_input(input.path, "the file is cut off in its header");
  return word;
}

/// Items are read at random, and each would otherwise miss the TLB. A refusal changes nothing.
void prefer_huge_pages(void* memory, std::size_t bytes) {
  if (std::align(static_cast<std::size_t>(getpagesize()), 1, memory, bytes) != nullptr)
    madvise(memory, bytes, MADV_HUGEPAGE);
}

/// Grows with the data that is there, whatever the header claims.
std::vector<std::byte> read_up_to(const InputFile& input, std::size_t limit) {
  constexpr std::size_t kFirstRead = std::size_t{64} << 20U;
  std::vector<std::byte> data;
  for (std::size_t filled = 0; filled < limit;) {
    const std::size_t size = std::min(limit, std::max(kFirstRead, 2 * filled));
    data.reserve(size);
    prefer_huge_pages(data.data(), size);
    data.resize(size);
    filled += input.read(std::span(data).subspan(filled));
    if (filled < data.size()) {
      data.resize(filled);
      break;
    }
  }
  return data;
}

}  // namespace

IdxFile::IdxFile(const std::filesystem::path& path) {
  const InputFile input{path};
  const auto magic = header_word(input);
  type_ = std::to_integer<std::uint8_t>(magic[2]);
  const auto dimensions = std::to_integer<int>(magic[3]);
  const bool known = with_type(type_, [this](auto value) { item_bytes_ = sizeof value; });
  if (magic[0] != std::byte{0} || magic[1] != std::byte{0} || !known || dimensions == 0) {
    bad_input(path, fmt::format("not an IDX file: it starts with the bytes {:02x}",
                                fmt::join(std::bit_cast<std::array<std::uint8_t, 4>>(magic), " ")));
  }

  items_ = big_endian<std::uint32_t>(header_word(input).data());
  for (int dimension = 1; dimension < dimensions; ++dimension) {
    width_ *= big_endian<std::uint32_t>(header_word(input).data());
    if (width_ > kMaxWidth) {
      bad_input(path, fmt::format("its items have more than the {} values allowed", kMaxWidth));
    }
  }
  if (items_ == 0 || width_ == 0) bad_input(path, "the file holds no data");
  item_bytes_ *= width_;

  const std::size_t expected = items_ * item_bytes_;
  data_ = read_up_to(input, expected + 1);
  if (data_.size() < expected) {
    bad_input(path, fmt::format("the file is cut off: it holds {} of its {} items. Copy or "
                                "download it again",
                                data_.size() / item_bytes_, items_));
  }
  if (data_.size() > expected) {
    bad_input(path, fmt::format("the file goes on after the {} items of its header", items_));
  }

  if (type_ != kFloat32 && type_ != kFloat64) return;
  std::vector<float> values(width_);
  for (std::uint64_t item = 0; item < items_; ++item) {
    read(item, 1, values);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      bad_input(path, fmt::format("item {} has a value that is not finite", item + 1));
    }
  }
}

bool IdxFile::holds_bytes() const { return type_ == kUint8; }

std::uint64_t IdxFile::digest() const {
  return XXH3_64bits_withSeed(data_.data(), data_.size(), type_);
}

void IdxFile::read(std::uint64_t item, float divisor, std::span<float> values) const {
  const std::byte* from = &data_[item * item_bytes_];
  const float scale = 1 / divisor;
  if (holds_bytes()) {
    return kernels::widen_bytes({reinterpret_cast<const std::uint8_t*>(from), values.size()}, scale,
                                values.data());
  }
  with_type(type_, [=]<class T>(T /*type*/) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(big_endian<T>(from + i * sizeof(T))) * scale;
    }
  });
}

void IdxFile::prefetch(std::uint64_t item) const {
  constexpr std::size_t kEnough = 1024;  // The hardware takes over on longer items.
  for (std::size_t at = 0; at < std::min(item_bytes_, kEnough); at += 64) {
    __builtin_prefetch(&data_[item * item_bytes_ + at]);
  }
}

}  // namespace shardwell::data
