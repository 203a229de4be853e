#include "serving/metrics.h"

#include <fmt/format.h>

#include <iterator>

namespace shardwell::serving {

void ServerMetrics::record(Status status, std::chrono::duration<double> elapsed) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
  ++count_;
  seconds_ += elapsed.count();
  for (std::size_t i = 0; i < kBounds.size(); ++i) {
    if (elapsed.count() <= kBounds[i]) ++within_[i];
  }
}

std::string ServerMetrics::text(const ServedModel* model) const {
  std::string text;
  const auto describe = [&](const char* name, const char* type, const char* help) {
    fmt::format_to(std::back_inserter(text), "# HELP shardwell_{0} {2}\n# TYPE shardwell_{0} {1}\n",
                   name, type, help);
  };
  const auto sample = [&](std::string_view name, auto value) {
    fmt::format_to(std::back_inserter(text), "shardwell_{} {}\n", name, value);
  };
  const auto single = [&](const char* name, const char* type, const char* help, auto value) {
    describe(name, type, help);
    sample(name, value);
  };

  single("rows_total", "counter", "Rows that were scored.", rows.load());
  single("model_loads_total", "counter", "Models that were taken up.", loads.load());
  single("model_load_failures_total", "counter", "Saves that could not be taken up.",
         failed_loads.load());
  if (model != nullptr) {
    const std::chrono::duration<double> age = std::chrono::system_clock::now() - model->saved();
    single("model_age_seconds", "gauge", "The time since the weights were saved.", age.count());
    if (const auto step = model->step())
      single("model_step", "gauge", "The training step of the weights.", *step);
  }

  const std::scoped_lock lock(mutex_);
  describe("requests_total", "counter", "Responses, by their status.");
  for (const auto& [status, count] : responses_)
    sample(fmt::format("requests_total{{code=\"{}\"}}", static_cast<int>(status)), count);
  describe("request_seconds", "histogram", "The time from a request's last byte to its response.");
  for (std::size_t i = 0; i < kBounds.size(); ++i)
    sample(fmt::format("request_seconds_bucket{{le=\"{}\"}}", kBounds[i]), within_[i]);
  sample("request_seconds_bucket{le=\"+Inf\"}", count_);
  sample("request_seconds_sum", seconds_);
  sample("request_seconds_count", count_);
  return text;
}

}  // namespace shardwell::serving
