#include "train/run_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "data/io/json.h"
#include "shardwell/error.h"

namespace shardwell::train {
namespace {

constexpr std::string_view kHead = "shardwell train ";
constexpr std::string_view kFirstVersion = "1\n";
constexpr std::string_view kVersion = "2\n";

/// JSON has null for a number that is not finite.
double number_of(const nlohmann::json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

void parse_version_2(const nlohmann::json& json, RunState& state) {
  state.default_split = json.at("default_split");
  if (!(state.default_split >= 0 && state.default_split < 1))
    throw std::range_error("a share is impossible");
  if (json.contains("recipe")) state.recipe = json.at("recipe").get<TrainingFlags>();
  if (json.contains("threshold"))
    state.calibration = {json.at("logit_offset"), json.at("threshold")};
  state.folder_mark = data::count_in(json.at("folder_mark"));
  state.copied_epoch = data::count_in(json.at("copied_epoch"));
  state.untimed_samples = data::count_in(json.at("untimed_samples"));
  if (!json.contains("under_way")) return;
  const nlohmann::json& stretch = json.at("under_way");
  state.under_way = {data::count_in(stretch.at("first_step")), data::count_in(stretch.at("end"))};
}

RunState parse(const nlohmann::json& json, bool is_first_version) {
  RunState state;
  if (!is_first_version) parse_version_2(json, state);
  state.is_fingerprint_sampled = is_first_version || json.at("is_fingerprint_sampled").get<bool>();
  state.model = json.at("model");
  state.fingerprint = data::count_in(json.at("fingerprint"));
  state.encoding = data::encoding_from_json(json.at("encoding").get<std::string>());
  state.batch = data::count_in(json.at("batch"));
  if (json.contains("epoch_work")) state.epoch_work = data::count_in(json.at("epoch_work"));
  state.steps = data::count_in(json.at("steps"));
  state.position = data::count_in(json.at("position"));
  state.model_epoch = data::count_in(json.at("model_epoch"));
  state.epoch_start = data::count_in(json.at("epoch_start"));
  state.seconds = json.at("seconds");
  for (const nlohmann::json& total : json.at("totals"))
    state.totals.emplace(data::count_in(total.at(0)), number_of(total.at(1)));
  for (const nlohmann::json& stored : json.at("epochs")) {
    RunState::Epoch& epoch = state.epochs.emplace_back();
    epoch.samples_per_second = number_of(stored.at("samples_per_second"));
    for (const nlohmann::json& metric : stored.at("metrics")) {
      epoch.metrics.push_back({metric.at(0), number_of(metric.at(1)), metric.at(2), metric.at(3)});
    }
  }
  if (state.batch == 0 || state.position < state.epoch_start ||
      state.model_epoch > state.epochs.size() ||
      (state.under_way && state.under_way->end < state.position))
    throw std::range_error("a count is impossible");
  return state;
}

}  // namespace

Work RunState::catch_up(std::uint64_t step) {
  const std::optional<StepRange> stretch = std::exchange(under_way, std::nullopt);
  if (!stretch) return {position, position};
  const std::uint64_t batches = step - stretch->first_step;
  const Work passed{position, std::min(stretch->end, position + batches * batch)};
  steps += batches;
  position = passed.end;
  untimed_samples += passed.size();
  return passed;
}

std::string to_text(const RunState& state) {
  nlohmann::json epochs = nlohmann::json::array();
  for (const RunState::Epoch& epoch : state.epochs) {
    nlohmann::json metrics = nlohmann::json::array();
    for (const Metric& m : epoch.metrics)
      metrics.push_back({m.name, m.value, m.is_count, m.higher_is_better});
    epochs.push_back(
        {{"metrics", std::move(metrics)}, {"samples_per_second", epoch.samples_per_second}});
  }
  nlohmann::json json{{"model", state.model},
                      {"fingerprint", state.fingerprint},
                      {"is_fingerprint_sampled", state.is_fingerprint_sampled},
                      {"default_split", state.default_split},
                      {"encoding", data::to_json(state.encoding)},
                      {"batch", state.batch},
                      {"epoch_work", state.epoch_work},
                      {"folder_mark", state.folder_mark},
                      {"copied_epoch", state.copied_epoch},
                      {"steps", state.steps},
                      {"position", state.position},
                      {"epochs", std::move(epochs)},
                      {"model_epoch", state.model_epoch},
                      {"epoch_start", state.epoch_start},
                      {"seconds", state.seconds},
                      {"untimed_samples", state.untimed_samples},
                      {"totals", state.totals}};
  if (state.recipe) json["recipe"] = *state.recipe;
  if (state.calibration) {
    json["logit_offset"] = state.calibration->logit_offset;
    json["threshold"] = state.calibration->threshold;
  }
  if (const auto& stretch = state.under_way)
    json["under_way"] = {{"first_step", stretch->first_step}, {"end", stretch->end}};
  return fmt::format("{}{}{}", kHead, kVersion, json.dump());
}

std::optional<RunState> run_state_in(std::span<const std::byte> bytes) {
  std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!text.starts_with(kHead)) return std::nullopt;
  text.remove_prefix(kHead.size());
  const bool is_first_version = text.starts_with(kFirstVersion);
  if (!is_first_version && !text.starts_with(kVersion))
    throw Error(ErrorCategory::input, "the checkpoint was written by a newer shardwell. Use that");
  try {
    return parse(nlohmann::json::parse(text.substr(kVersion.size())), is_first_version);
  } catch (const std::exception& fault) {
    throw Error(
        ErrorCategory::input,
        fmt::format("the trainer's part of the checkpoint cannot be read: {}", fault.what()));
  }
}

}  // namespace shardwell::train
