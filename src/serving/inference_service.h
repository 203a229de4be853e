#pragma once

#include <optional>
#include <string>

#include "serving/metrics.h"

namespace shardwell::serving {

/// The HTTP endpoints of the Open Inference Protocol for one model, and /metrics.
class InferenceService final : public Handler {
 public:
  /// With a token, all but the health checks demand it. `model` and `metrics` outlive the service.
  InferenceService(std::string name, std::optional<std::string> token, const CurrentModel& model,
                   ServerMetrics& metrics)
      : name_(std::move(name)), token_(std::move(token)), model_(model), metrics_(metrics) {}

  void admit(const Request& request) const override;
  [[nodiscard]] Response answer(const Request& request) override;
  [[nodiscard]] Response explain(const Refusal& refusal) const override;
  void record(Status status, std::chrono::nanoseconds elapsed) override {
    metrics_.record(status, elapsed);
  }

 private:
  /// `path` is what follows /v2/models/.
  [[nodiscard]] Response answer_for_model(std::string_view path, const Request& request);
  [[nodiscard]] std::shared_ptr<const ServedModel> ready_model() const;
  [[nodiscard]] Response describe(const ServedModel& model) const;
  [[nodiscard]] Response infer(const ServedModel& model, const Request& request);

  std::string name_;
  std::optional<std::string> token_;
  const CurrentModel& model_;
  ServerMetrics& metrics_;
};

}  // namespace shardwell::serving
