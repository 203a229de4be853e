// Requests to a model that is served over HTTP.

#include "serving/http.h"
#include "serving/served_model.h"
#include "shardwell/error.h"
#include "tests/fuzz/target.h"

namespace shardwell::fuzz {
namespace {

const serving::ServedModel& sample_model() {
  static const serving::ServedModel kServed(
      train::open_model(SHARDWELL_SAMPLES "/model-1/wide-deep.safetensors"), std::nullopt, {});
  return kServed;
}

/// The parts are the JSON and the binary data.
void feed_request(std::string_view input) try {
  const std::vector<std::string> parts = parts_of(input, 2);
  const serving::InferRequest request =
      serving::parse_infer_request(parts[0] + parts[1], std::to_string(parts[0].size()));
  const std::size_t answers = sample_model().predict(request).size();
  expect(answers == request.inputs.at(sample_model().signature().inputs().front().name).rows,
         "each row gets an answer");
} catch (const serving::Refusal& refusal) {
  throw Error(ErrorCategory::input, refusal.what());
}

std::vector<std::string> request_seeds() {
  std::string plain;
  std::string binary;
  std::string bytes;
  for (const serving::Signature::Tensor& input : sample_model().signature().inputs()) {
    const std::string head = std::string(plain.empty() ? "" : ",") + R"({"name":")" + input.name;
    plain += head + R"(","shape":[2,1],"datatype":"BYTES","data":[["1"],[2.5]]})";
    binary += head + R"(","shape":[1],"datatype":"INT16","parameters":{"binary_data_size":2}})";
    bytes += "\1\1";
  }
  return {joined({R"({"id":"a","outputs":[{"name":"label"}],"inputs":[)" + plain + "]}", ""}),
          joined({R"({"inputs":[)" + binary + "]}", bytes})};
}

}  // namespace

const Target kRequest{"request", feed_request, request_seeds};

}  // namespace shardwell::fuzz
