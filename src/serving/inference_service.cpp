#include "serving/inference_service.h"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/io/unicode.h"
#include "shardwell/version.h"

namespace shardwell::serving {
namespace {

Response response_of(const nlohmann::json& json, Status status = Status::ok) {
  return {status, json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

/// A checkpoint's version is its step. A model file has only the version 1.
std::string version_of(const ServedModel& model) {
  return std::to_string(model.step().value_or(1));
}

std::string_view path_of(const Request& request) {
  const std::string_view path = request.target.substr(0, request.target.find('?'));
  return path.substr(0, path.find_last_not_of('/') + 1);
}

/// Takes the text up to the next slash off the front of a path.
std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(path.size(), segment.size() + 1));
  return segment;
}

[[noreturn]] void refuse_path() {
  throw Refusal(Status::not_found, "the Open Inference Protocol has no such path");
}

void require_method(const Request& request, std::string_view method) {
  if (request.method != method && (method != "GET" || request.method != "HEAD"))
    throw Refusal(Status::method_not_allowed, fmt::format("this path takes {}", method));
}

bool has_bearer_token(std::string_view authorization, const std::string& token) {
  constexpr std::string_view kScheme = "bearer ";
  const auto in_lower_case = [](unsigned char c) { return std::tolower(c); };
  return authorization.size() == kScheme.size() + token.size() &&
         std::ranges::equal(authorization.substr(0, kScheme.size()), kScheme, {}, in_lower_case) &&
         CRYPTO_memcmp(&authorization[kScheme.size()], token.data(), token.size()) == 0;
}

nlohmann::json describe_tensors(const std::vector<Signature::Tensor>& tensors) {
  nlohmann::json all = nlohmann::json::array();
  for (const auto& [name, datatype, width] : tensors) {
    nlohmann::json shape = nlohmann::json::array({-1});
    if (width != 1) shape.push_back(width);
    all.push_back({{"name", name}, {"datatype", datatype}, {"shape", std::move(shape)}});
  }
  return all;
}

std::vector<Signature::Tensor> chosen_outputs(const Signature& signature,
                                              const InferRequest& request) {
  if (request.outputs.empty()) return signature.outputs();
  std::vector<Signature::Tensor> chosen;
  for (const std::string& name : request.outputs) {
    const auto output = std::ranges::find(signature.outputs(), name, &Signature::Tensor::name);
    if (output == signature.outputs().end())
      throw Refusal(Status::bad_request, "the model has no output " + data::in_quotes(name));
    if (std::ranges::count(chosen, name, &Signature::Tensor::name) == 0) chosen.push_back(*output);
  }
  return chosen;
}

}  // namespace

void InferenceService::admit(const Request& request) const {
  const bool is_probe = path_of(request).starts_with("/v2/health/");
  if (token_ && !is_probe && !has_bearer_token(request.authorization, *token_)) {
    throw Refusal(Status::unauthorized,
                  "send the server's token in the header \"Authorization: Bearer TOKEN\"");
  }
  if (is_probe) require_method(request, "GET");
  if (!request.content_encoding.empty() && request.content_encoding != "identity")
    throw Refusal(Status::unsupported_media, "send the body without compression");
}

Response InferenceService::answer(const Request& request) {
  constexpr std::string_view kModels = "/v2/models/";
  const std::string_view path = path_of(request);
  if (path.starts_with(kModels)) return answer_for_model(path.substr(kModels.size()), request);

  Response response;
  if (path == "/v2/health/live") {
    response = response_of({{"live", true}});
  } else if (path == "/v2/health/ready") {
    response = response_of({{"ready", ready_model() != nullptr}});
  } else if (path == "/v2") {
    response = response_of(
        {{"name", "shardwell"}, {"version", version()}, {"extensions", nlohmann::json::array()}});
  } else if (path == "/metrics") {
    response = {Status::ok, metrics_.text(model_.get().get()), "text/plain; version=0.0.4"};
  } else {
    refuse_path();
  }
  require_method(request, "GET");
  return response;
}

Response InferenceService::answer_for_model(std::string_view path, const Request& request) {
  if (take_segment(path) != name_)
    throw Refusal(Status::not_found, fmt::format("this server has only the model \"{}\"", name_));
  const std::shared_ptr<const ServedModel> model = ready_model();
  if (path.starts_with("versions/")) {
    take_segment(path);
    if (take_segment(path) != version_of(*model))
      throw Refusal(Status::not_found, "that version is not the current one. Name none");
  }
  if (!path.empty() && path != "ready" && path != "infer") refuse_path();
  require_method(request, path == "infer" ? "POST" : "GET");
  if (path == "infer") return infer(*model, request);
  return path.empty() ? describe(*model) : response_of({{"name", name_}, {"ready", true}});
}

std::shared_ptr<const ServedModel> InferenceService::ready_model() const {
  std::shared_ptr<const ServedModel> model = model_.get();
  if (!model) throw Refusal(Status::unavailable, "the job has not saved a model yet");
  return model;
}

Response InferenceService::describe(const ServedModel& model) const {
  return response_of({{"name", name_},
                      {"versions", nlohmann::json::array({version_of(model)})},
                      {"platform", "shardwell"},
                      {"inputs", describe_tensors(model.signature().inputs())},
                      {"outputs", describe_tensors(model.signature().outputs())}});
}

Response InferenceService::infer(const ServedModel& model, const Request& request) {
  const InferRequest parsed = parse_infer_request(request.body, request.json_length);
  const std::vector<Signature::Tensor> outputs = chosen_outputs(model.signature(), parsed);
  const std::vector<train::Prediction> predictions = model.predict(parsed);
  metrics_.rows += predictions.size();

  nlohmann::json json{
      {"model_name", name_}, {"model_version", version_of(model)}, {"id", parsed.id.value_or("")}};
  if (const auto step = model.step()) json["parameters"]["step"] = *step;
  for (const Signature::Tensor& output : outputs) {
    nlohmann::json data = nlohmann::json::array();
    for (const auto& [label, value] : predictions)
      output.name == "label" ? data.push_back(model.classes()[label]) : data.push_back(value);
    json["outputs"].push_back({{"name", output.name},
                               {"datatype", output.datatype},
                               {"shape", nlohmann::json::array({predictions.size()})},
                               {"data", std::move(data)}});
  }
  return response_of(json);
}

Response InferenceService::explain(const Refusal& refusal) const {
  return response_of({{"error", refusal.what()}}, refusal.status);
}

}  // namespace shardwell::serving
