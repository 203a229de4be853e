#include "train/report/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "data/io/output_file.h"
#include "shardwell/cpu.h"

namespace shardwell::train {
namespace {

using Json = nlohmann::ordered_json;

void write_json(const std::filesystem::path& path, const Json& json) {
  data::OutputFile file(path);
  file.write(json.dump(2) + "\n");
  file.commit();
}

double median_rate(const RunState& state) {
  std::vector<double> rates;
  rates.reserve(state.epochs.size());
  for (const RunState::Epoch& epoch : state.epochs) {
    if (epoch.samples_per_second > 0) rates.push_back(epoch.samples_per_second);
  }
  if (rates.empty()) return 0;
  std::ranges::sort(rates);
  return (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
}

}  // namespace

std::string describe(const Metrics& metrics) {
  std::vector<std::string> parts;
  for (const Metric& metric : metrics) {
    const bool is_plain = metric.value == 0 || (metric.value >= 1e-3 && metric.value < 1e6);
    if (!metric.is_count)
      parts.push_back(is_plain ? fmt::format("{} {:.4f}", metric.name, metric.value)
                               : fmt::format("{} {:.4g}", metric.name, metric.value));
  }
  return fmt::to_string(fmt::join(parts, "  "));
}

std::string describe(const Worker& worker, device::Precision precision) {
  const std::string layout =
      worker.is_elastic() ? fmt::format("one worker of {} standing ps", worker.ps_count())
      : worker.count() == 1 && worker.ps_count() == 1 && worker.is_colocated()
          ? "one process as both worker and ps"
          : fmt::format("{} worker{}, {} {}ps", worker.count(), worker.count() == 1 ? "" : "s",
                        worker.ps_count(), worker.is_colocated() ? "colocated " : "");
  return fmt::format("{}, {}, {}, {}", layout, to_string(worker.mode()), worker.transport(),
                     worker.gpu() ? fmt::format("cuda ({})", to_string(precision))
                                  : fmt::format("cpu ({})", simd()));
}

std::string describe(const Architecture& architecture, std::size_t parameters) {
  std::vector<std::size_t> widths{architecture.layers().front().inputs};
  if (architecture.is_deep())
    widths.insert(widths.end(), architecture.hidden.begin(), architecture.hidden.end());
  widths.push_back(architecture.outputs);
  return fmt::format("{} {} with {} parameters{}", architecture.name(), fmt::join(widths, "-"),
                     parameters, architecture.fields > 0 ? ", and rows for the ids" : "");
}

namespace {

/// Null unless the file can be read.
Json read_summary(const std::filesystem::path& path) {
  std::error_code absent;
  return is_regular_file(path, absent) ? Json::parse(std::ifstream(path), nullptr, false) : Json();
}

}  // namespace

bool summary_is_of(const std::filesystem::path& path, const RunState& state) {
  const Json summary = read_summary(path);
  return summary.contains("samples") && summary["samples"] == state.position;
}

bool has_trained_past_its_model(const std::filesystem::path& out) {
  const Json summary = read_summary(out / kSummaryFile);
  return summary.contains("epochs") && summary.contains("model_epoch") &&
         summary["model_epoch"] < summary["epochs"];
}

void write_history(const std::filesystem::path& path, const RunState& state) {
  Json history = Json::object();
  for (const RunState::Epoch& epoch : state.epochs) {
    for (const Metric& metric : epoch.metrics) {
      history[metric.name].push_back(
          metric.is_count ? Json(static_cast<std::uint64_t>(metric.value)) : Json(metric.value));
    }
  }
  write_json(path, history);
}

void write_summary(const std::filesystem::path& path, const Worker& worker, const RunState& state,
                   const RunSummary& summary) {
  Json shards = Json::array();
  for (const ShardStats& shard : summary.shards) {
    shards.push_back({{"bytes", shard.bytes},
                      {"rows", shard.rows},
                      {"bytes_in", shard.bytes_in},
                      {"bytes_out", shard.bytes_out}});
  }
  Json seconds = Json::array();
  for (const StepTimeReport::Account& account : summary.time.accounts()) {
    const auto& [compute, push, pull, wait] = account.seconds;
    seconds.push_back({{"compute", compute}, {"push", push}, {"pull", pull}, {"wait", wait}});
  }
  const auto straggler = summary.time.straggler();
  write_json(path, {{"workers", worker.count()},
                    {"ps", worker.ps_count()},
                    {"mode", to_string(worker.mode())},
                    {"transport", worker.transport()},
                    {"device", to_string(worker.gpu() ? Device::cuda : Device::cpu)},
                    {"precision", to_string(summary.precision)},
                    {"simd", simd()},
                    {"steps", state.steps},
                    {"samples", state.position},
                    {"train_rows", summary.train_rows},
                    {"validation_rows", summary.validation_rows},
                    {"resumed_from_step", worker.resumed().step},
                    {"epochs", state.epochs.size()},
                    {"model_epoch", state.model_epoch},
                    {"samples_per_second", median_rate(state)},
                    {"shards", shards},
                    {"seconds", seconds},
                    {"straggler", straggler ? Json(*straggler) : nullptr}});
}

}  // namespace shardwell::train
