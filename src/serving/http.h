#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

// What the HTTP server and the service know of each other.

namespace shardwell::serving {

enum class Status : std::uint16_t {
  ok = 200,
  bad_request = 400,
  unauthorized = 401,
  not_found = 404,
  method_not_allowed = 405,
  too_large = 413,
  unsupported_media = 415,
  header_too_large = 431,
  internal_error = 500,
  unavailable = 503
};

/// Thrown to answer a request with an error.
struct Refusal : std::runtime_error {
  Refusal(Status code, const std::string& why) : std::runtime_error(why), status(code) {}
  Status status;
};

/// Its texts last until it is answered. A header that is missing is empty.
struct Request {
  std::string_view method;
  std::string_view target;
  std::string_view authorization;
  std::string_view content_encoding;
  std::string_view json_length;  ///< Inference-Header-Content-Length.
  std::string_view body;
};

struct Response {
  Status status = Status::ok;
  std::string body{};
  const char* content_type = "application/json";
};

/// Threads call it at once.
class Handler {
 public:
  Handler() = default;
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler() = default;

  /// Sees a request before its body is read, and may throw a `Refusal`.
  virtual void admit(const Request& request) const = 0;
  /// May throw a `Refusal`. Any other exception is an internal error.
  [[nodiscard]] virtual Response answer(const Request& request) = 0;
  [[nodiscard]] virtual Response explain(const Refusal& refusal) const = 0;
  /// Hears of each response, with the time from the request's last byte.
  virtual void record(Status status, std::chrono::nanoseconds elapsed) = 0;
};

}  // namespace shardwell::serving
