#include "serving/infer_request.h"

#include <fmt/format.h>

#include <Eigen/Core>
#include <charconv>
#include <cmath>
#include <cstring>
#include <span>

#include "data/io/json.h"
#include "data/io/unicode.h"
#include "serving/http.h"

namespace shardwell::serving {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_body(const std::string& why) { throw Refusal(Status::bad_request, why); }

/// A whole number is written without an exponent, since it may be an id.
template <class Number>
void add_number(Number number, InputTensor& tensor) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(number)) return tensor.add("");
    if (number == std::trunc(number) && std::abs(number) < static_cast<Number>(1e19))
      return tensor.add(fmt::format("{:.0f}", number));
  }
  tensor.add(fmt::to_string(number));
}

void add_element(const Json& data, InputTensor& tensor) {
  switch (data.type()) {
    case Json::value_t::string:
      return tensor.add(data.get_ref<const std::string&>());
    case Json::value_t::number_unsigned:
      return add_number(data.get<std::uint64_t>(), tensor);
    case Json::value_t::number_integer:
      return add_number(data.get<std::int64_t>(), tensor);
    case Json::value_t::number_float:
      return add_number(data.get<double>(), tensor);
    case Json::value_t::boolean:
      return tensor.add(data.get<bool>() ? "true" : "false");
    case Json::value_t::null:
      return tensor.add("");
    default:
      throw std::invalid_argument(
          "its data has an array or an object for an element. Write a list as \"a|b|c\"");
  }
}

// NOLINTNEXTLINE(misc-no-recursion): it is shallow.
void add_nested(const Json& data, std::span<const std::uint64_t> shape, InputTensor& tensor) {
  if (shape.empty()) return add_element(data, tensor);
  if (!data.is_array() || data.size() != shape.front())
    throw std::invalid_argument("its data is neither flat nor nested as its shape says");
  for (const Json& each : data) add_nested(each, shape.subspan(1), tensor);
}

void add_json(const Json& data, std::span<const std::uint64_t> shape, InputTensor& tensor) {
  if (!data.empty() && data.front().is_array()) return add_nested(data, shape, tensor);
  for (const Json& each : data) add_element(each, tensor);
}

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) throw std::invalid_argument("its binary data is cut off");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

template <class T>
T take(std::string_view& bytes) {
  T value{};
  std::memcpy(static_cast<void*>(&value), take_bytes(bytes, sizeof value).data(), sizeof value);
  return value;
}

using ElementReader = void (*)(std::string_view& bytes, InputTensor& tensor);

template <class Stored, class Shown = Stored>
void read_number(std::string_view& bytes, InputTensor& tensor) {
  add_number(static_cast<Shown>(take<Stored>(bytes)), tensor);
}

void read_truth(std::string_view& bytes, InputTensor& tensor) {
  tensor.add(take<std::uint8_t>(bytes) != 0 ? "true" : "false");
}

void read_text(std::string_view& bytes, InputTensor& tensor) {
  const std::string_view text = take_bytes(bytes, take<std::uint32_t>(bytes));
  if (!data::is_utf8(text)) throw std::invalid_argument("its text is not UTF-8");
  tensor.add(text);
}

ElementReader reader_for(const std::string& datatype) {
  static const std::map<std::string_view, ElementReader> kReaders{
      {"BOOL", read_truth},
      {"BYTES", read_text},
      {"FP16", read_number<Eigen::half, float>},
      {"FP32", read_number<float>},
      {"FP64", read_number<double>},
      {"INT8", read_number<std::int8_t, int>},
      {"INT16", read_number<std::int16_t>},
      {"INT32", read_number<std::int32_t>},
      {"INT64", read_number<std::int64_t>},
      {"UINT8", read_number<std::uint8_t, int>},
      {"UINT16", read_number<std::uint16_t>},
      {"UINT32", read_number<std::uint32_t>},
      {"UINT64", read_number<std::uint64_t>}};
  const auto found = kReaders.find(datatype);
  if (found == kReaders.end())
    throw std::invalid_argument("the protocol has no datatype " + data::in_quotes(datatype));
  return found->second;
}

/// Null if the object has none of this name, or has null, as clients write for what is unset.
const Json* member(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& needed(const Json& object, const char* name, Json::value_t type) {
  const Json* const found = member(object, name);
  if (found != nullptr && found->type() == type) return *found;
  throw std::invalid_argument(
      fmt::format("an object with the {} \"{}\" is expected", Json(type).type_name(), name));
}

InputTensor parse_input(const Json& input, std::string_view& binary) {
  const std::vector<std::uint64_t> shape =
      data::counts_in(needed(input, "shape", Json::value_t::array));
  if (shape.empty()) throw std::invalid_argument("its shape must start with the number of rows");
  if (shape.front() > InferRequest::kMostRows) {
    throw Refusal(Status::too_large,
                  fmt::format("a request may have {} rows at most", InferRequest::kMostRows));
  }
  InputTensor tensor;
  tensor.rows = shape.front();
  const ElementReader read = reader_for(needed(input, "datatype", Json::value_t::string));
  const Json* const parameters = member(input, "parameters");
  if (const Json* size =
          parameters != nullptr ? member(*parameters, "binary_data_size") : nullptr) {
    for (std::string_view own = take_bytes(binary, data::count_in(*size)); !own.empty();)
      read(own, tensor);
  } else {
    add_json(needed(input, "data", Json::value_t::array), shape, tensor);
  }
  double elements = 1;  // Which cannot wrap around.
  for (const std::uint64_t extent : shape) elements *= static_cast<double>(extent);
  if (elements != static_cast<double>(tensor.size())) {
    throw std::invalid_argument(
        fmt::format("its shape has {} elements, and its data {}", elements, tensor.size()));
  }
  return tensor;
}

InferRequest parse_request(const Json& json, std::string_view binary) {
  InferRequest request;
  for (const Json& input : needed(json, "inputs", Json::value_t::array)) {
    const std::string name = needed(input, "name", Json::value_t::string);
    try {
      if (!request.inputs.emplace(name, parse_input(input, binary)).second)
        throw std::invalid_argument("it is given twice");
    } catch (const Refusal&) {
      throw;
    } catch (const std::exception& fault) {
      refuse_body(fmt::format("the input {}: {}", data::in_quotes(name), fault.what()));
    }
  }
  if (!binary.empty()) refuse_body("there is binary data that belongs to no input");
  if (member(json, "id") != nullptr)
    request.id = needed(json, "id", Json::value_t::string).get<std::string>();
  if (member(json, "outputs") != nullptr) {
    for (const Json& output : needed(json, "outputs", Json::value_t::array))
      request.outputs.push_back(needed(output, "name", Json::value_t::string));
  }
  return request;
}

}  // namespace

InferRequest parse_infer_request(std::string_view body, std::string_view json_length) try {
  std::size_t length = body.size();
  if (!json_length.empty()) {
    const auto [end, error] = std::from_chars(json_length.begin(), json_length.end(), length);
    if (error != std::errc() || end != json_length.end() || length > body.size())
      refuse_body("Inference-Header-Content-Length is no length within the body");
  }
  if (constexpr int kDeepest = 16; data::nests_deeper_than(kDeepest, body.substr(0, length)))
    refuse_body(fmt::format("the JSON is nested more than {} deep", kDeepest));
  return parse_request(Json::parse(body.substr(0, length)), body.substr(length));
} catch (const Json::exception& fault) {
  constexpr std::size_t kLongest = 200;  // The library quotes the token, whatever its size.
  refuse_body("the body is not JSON: " + std::string(fault.what()).substr(0, kLongest));
} catch (const std::invalid_argument& fault) {
  refuse_body(fault.what());
}

}  // namespace shardwell::serving
