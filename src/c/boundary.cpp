#include "c/boundary.h"

#include <fmt/format.h>

#include <array>
#include <new>

namespace shardwell::c {
namespace {

static_assert(SW_INTERRUPTED == 1 + static_cast<int>(ErrorCategory::interrupted));
static_assert(SW_BOOL == static_cast<int>(Type::boolean));

// Not a string, which might fail to grow just when memory has run out.
thread_local std::array<char, 16384> last_error{};

}  // namespace

sw_status fail_with_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return sw_fail(static_cast<sw_status>(1 + static_cast<int>(error.category())), error.what());
  } catch (const std::bad_alloc&) {
    return sw_fail(SW_STORAGE, "there is no memory left");
  } catch (const std::exception& exception) {
    return sw_fail(SW_INTERNAL, exception.what());
  } catch (...) {
    return sw_fail(SW_INTERNAL, "an exception of unknown type");
  }
}

Error error_of(sw_status status, const char* message) {
  const bool is_known = status > SW_OK && status <= SW_INTERRUPTED;
  return {
      is_known ? static_cast<ErrorCategory>(status - 1) : ErrorCategory::program,
      message != nullptr && *message != '\0' ? message : "the program failed without a message"};
}

void call_back(const std::function<sw_status()>& callback) {
  last_error.front() = '\0';
  if (const sw_status status = callback(); status != SW_OK)
    throw error_of(status, last_error.data());
}

Table::Visitor visitor_from(sw_visitor visit, void* context) {
  if (visit == nullptr) refuse_null();
  return [visit, context](std::span<const std::uint64_t> ids, std::span<const float> rows) {
    call_back([&] { return visit(ids.size(), ids.data(), rows.data(), context); });
  };
}

void refuse_null() {
  throw Error(ErrorCategory::usage, "a null pointer was passed where an object is needed");
}

Type type_from(sw_type type) {
  if (type > SW_BOOL || type < SW_FLOAT32)
    throw Error(ErrorCategory::usage, fmt::format("{} is no sw_type", static_cast<int>(type)));
  return static_cast<Type>(type);
}

Shape shape_from(std::size_t rank, const std::int64_t* extents) {
  const auto all = list(extents, rank);
  return std::vector(all.begin(), all.end());
}

Buffer<std::byte> bytes_in(const sw_buffer& buffer) {
  const std::size_t element = element_bytes(type_from(buffer.type));
  if (buffer.size > PTRDIFF_MAX / element)
    throw Error(ErrorCategory::usage, fmt::format("no buffer has {} elements", buffer.size));
  const std::size_t size = buffer.size * element;
  auto* const data = static_cast<std::byte*>(buffer.data);
  if (data == nullptr && size > 0) refuse_null();
  if (buffer.memory != SW_MEMORY_HOST && buffer.memory != SW_MEMORY_CUDA)
    throw Error(ErrorCategory::usage, "that is no sw_memory");
  return buffer.memory == SW_MEMORY_CUDA
             ? Buffer(data, size, static_cast<CudaStream>(buffer.stream))
             : Buffer(data, size);
}

std::span<const std::byte> on_host(const sw_buffer& buffer) {
  if (buffer.memory == SW_MEMORY_CUDA)
    throw Error(ErrorCategory::usage, "this call takes only memory of the host");
  return bytes_in(buffer).span();
}

void check_type(const sw_buffer& buffer, Type wanted) {
  if (type_from(buffer.type) == wanted) return;
  throw Error(ErrorCategory::usage,
              fmt::format("a buffer of {} was passed where {} is needed",
                          to_string(type_from(buffer.type)), to_string(wanted)));
}

}  // namespace shardwell::c

namespace sw = shardwell;

const char* sw_error_message() { return sw::c::last_error.data(); }

sw_status sw_fail(sw_status status, const char* message) {
  auto& kept = sw::c::last_error;
  if (message == kept.data()) return status;
  const std::string_view given = message != nullptr ? message : "";
  kept.at(given.copy(kept.data(), kept.size() - 1)) = '\0';
  return status;
}

int sw_exit_status(sw_status status) {
  return status == SW_OK ? 0 : sw::c::error_of(status, nullptr).exit_status();
}

const char* sw_version() { return sw::version().data(); }

size_t sw_arrays_count(const sw_arrays* arrays) {
  return arrays != nullptr ? arrays->arrays.size() : 0;
}

sw_array sw_arrays_at(const sw_arrays* arrays, size_t index) {
  if (index >= sw_arrays_count(arrays)) return {};
  const sw::Array& array = arrays->arrays[index];
  const std::vector<std::int64_t>& shape = array.shape().extents();
  return {static_cast<sw_type>(array.type()), shape.size(), shape.data(), array.bytes().data()};
}

void sw_arrays_free(sw_arrays* arrays) { delete arrays; }
