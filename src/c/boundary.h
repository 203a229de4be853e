#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "shardwell/c.h"
#include "shardwell/shardwell.h"

// What every function of the C API does with its arguments, its results and its errors.

struct sw_arrays {
  std::vector<shardwell::Array> arrays;
};

namespace shardwell::c {

/// Makes the exception that is being handled this thread's last error.
sw_status fail_with_current_exception() noexcept;

template <class Action>
sw_status attempt(Action action) noexcept {
  try {
    action();
    return SW_OK;
  } catch (...) {
    return fail_with_current_exception();
  }
}

/// Runs a callback of the caller's, and throws what it has failed with.
void call_back(const std::function<sw_status()>& callback);

/// For a scan of a table. Throws a usage error if `visit` is null.
[[nodiscard]] Table::Visitor visitor_from(sw_visitor visit, void* context);

[[nodiscard]] Error error_of(sw_status status, const char* message);

[[noreturn]] void refuse_null();

template <class T>
[[nodiscard]] T& at(T* pointer) {
  if (pointer == nullptr) refuse_null();
  return *pointer;
}

template <class T>
[[nodiscard]] std::span<T> list(T* first, std::size_t count) {
  return count == 0 ? std::span<T>() : std::span(&at(first), count);
}

[[nodiscard]] inline std::string_view text(const char* characters) { return &at(characters); }

/// Stores what `make` returns. The place is checked first, so that nothing is made in vain.
template <class T, class Make>
sw_status give(T* place, Make make) noexcept {
  return attempt([&] {
    T& target = at(place);
    target = make();
  });
}

[[nodiscard]] inline Worker& worker_at(sw_worker* worker) {
  return at(reinterpret_cast<Worker*>(worker));
}
[[nodiscard]] inline const Worker& worker_at(const sw_worker* worker) {
  return at(reinterpret_cast<const Worker*>(worker));
}

[[nodiscard]] Buffer<std::byte> bytes_in(const sw_buffer& buffer);
void check_type(const sw_buffer& buffer, Type wanted);

/// Throws a usage error unless the buffer has elements of this type.
template <class T>
[[nodiscard]] Buffer<T> elements_in(const sw_buffer& buffer) {
  check_type(buffer, type_of<std::remove_const_t<T>>());
  return bytes_in(buffer).as<T>();
}

/// Throws a usage error if they are on a GPU.
[[nodiscard]] std::span<const std::byte> on_host(const sw_buffer& buffer);

[[nodiscard]] Type type_from(sw_type type);
[[nodiscard]] Shape shape_from(std::size_t rank, const std::int64_t* extents);

}  // namespace shardwell::c
