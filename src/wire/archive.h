#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "shardwell/error.h"

// Binary serialization. Numbers are little-endian; strings, vectors and spans follow a 32-bit
// count; optionals and variants follow a tag byte; a struct is its fields. A span's elements are
// aligned relative to the start of the archive, so a reader can use them in place.

namespace shardwell::wire {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::vector<std::byte>;

/// Specialise this for a struct that cannot have a `fields` function of its own.
template <class T>
struct Fields {
  static auto of(auto& value) {
    if constexpr (std::is_empty_v<T>) {
      return std::tuple<>();
    } else {
      return T::fields(value);
    }
  }
};

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Appends values to a byte vector.
class BinaryWriter {
 public:
  /// It skips `left_out`, which is the end of the last span that it is given.
  explicit BinaryWriter(Bytes& out, std::span<const std::byte> left_out = {})
      : out_(out), start_(out.size()), left_out_(left_out) {}

  template <class T>
  void write(const T& value) {
    if constexpr (Number<T>) {
      out_.resize(out_.size() + sizeof value);
      std::memcpy(&out_[out_.size() - sizeof value], &value, sizeof value);
    } else {
      std::apply([this](const auto&... field) { (this->write(field), ...); }, Fields<T>::of(value));
    }
  }

  void write(const std::string& text) { write(std::span<const char>(text)); }

  template <class T>
  void write(const std::span<const T>& values) {
    write(static_cast<std::uint32_t>(values.size()));
    align(alignof(T));
    auto bytes = std::as_bytes(values);
    if (std::to_address(bytes.end()) == std::to_address(left_out_.end()))
      bytes = bytes.first(bytes.size() - left_out_.size());
    out_.insert(out_.end(), bytes.begin(), bytes.end());
  }

  template <class T>
  void write(const std::vector<T>& values) {
    write(static_cast<std::uint32_t>(values.size()));
    for (const T& value : values) write(value);
  }

  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  template <class... Ts>
  void write(const std::variant<Ts...>& value) {
    write(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& alternative) { this->write(alternative); }, value);
  }

  void align(std::size_t to) { out_.resize(start_ + (out_.size() - start_ + to - 1) / to * to); }

 private:
  Bytes& out_;
  std::size_t start_;
  std::span<const std::byte> left_out_;
};

[[noreturn]] inline void malformed() {
  throw Error(ErrorCategory::internal, "received a malformed message");
}

/// Reads values from bytes that start on an 8-byte boundary. Throws rather than read past them,
/// and allocates only for elements that are really there.
class BinaryReader {
 public:
  explicit BinaryReader(std::span<const std::byte> in) : in_(in) {}

  [[nodiscard]] std::size_t remaining() const { return in_.size() - at_; }

  template <class T>
  void read(T& value) {
    if constexpr (Number<T>) {
      std::memcpy(&value, take(sizeof value), sizeof value);
    } else {
      std::apply([this](auto&... field) { (this->read(field), ...); }, Fields<T>::of(value));
    }
  }

  void read(bool& value) { value = next<std::uint8_t>() != 0; }

  void read(std::string& text) {
    const auto characters = next<std::span<const char>>();
    text.assign(characters.begin(), characters.end());
  }

  template <class T>
  void read(std::span<const T>& values) {
    const std::size_t count = next<std::uint32_t>();
    take((alignof(T) - at_ % alignof(T)) % alignof(T));
    values = {reinterpret_cast<const T*>(take(count * sizeof(T))), count};
  }

  template <class T>
  void read(std::vector<T>& values) {
    values.clear();
    for (auto count = next<std::uint32_t>(); count > 0; --count) read(values.emplace_back());
  }

  template <class T>
  void read(std::optional<T>& value) {
    value.reset();
    if (next<bool>()) read(value.emplace());
  }

  template <class... Ts>
  void read(std::variant<Ts...>& value) {
    read_alternative(value, next<std::uint8_t>());
  }

  template <class T>
  [[nodiscard]] T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  template <std::size_t I = 0, class Variant>
  void read_alternative(Variant& value, std::size_t index) {
    if constexpr (I == std::variant_size_v<Variant>) {
      malformed();
    } else if (I == index) {
      read(value.template emplace<I>());
    } else {
      read_alternative<I + 1>(value, index);
    }
  }

  const std::byte* take(std::size_t bytes) {
    if (bytes > remaining()) malformed();
    return in_.data() + std::exchange(at_, at_ + bytes);
  }

  std::span<const std::byte> in_;
  std::size_t at_ = 0;
};

}  // namespace shardwell::wire
