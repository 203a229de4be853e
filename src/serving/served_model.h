#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "serving/signature.h"
#include "train/predict/scorer.h"

namespace shardwell::serving {

/// One step's weights, ready to answer. Threads may share it.
class ServedModel {
 public:
  using Time = std::chrono::system_clock::time_point;

  /// `saved` is when the weights were stored.
  ServedModel(std::unique_ptr<const train::TrainedModel> model, std::optional<double> threshold,
              Time saved);

  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] const std::vector<std::string>& classes() const {
    return model_->facts().encoding.target.classes;
  }
  [[nodiscard]] std::optional<std::uint64_t> step() const { return model_->step(); }
  [[nodiscard]] Time saved() const { return saved_; }

  /// Throws a `Refusal` for a request that does not fit.
  [[nodiscard]] std::vector<train::Prediction> predict(const InferRequest& request) const;

 private:
  [[nodiscard]] std::unique_ptr<train::Scorer> take_scorer() const;

  std::unique_ptr<const train::TrainedModel> model_;
  std::optional<double> threshold_;
  Time saved_;
  Signature signature_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<train::Scorer>> idle_scorers_;
};

/// The model that new requests get. A request keeps the one that it has begun with.
class CurrentModel {
 public:
  /// Null until there is one.
  [[nodiscard]] std::shared_ptr<const ServedModel> get() const {
    const std::scoped_lock lock(mutex_);
    return model_;
  }
  /// Returns the one before.
  std::shared_ptr<const ServedModel> exchange(std::shared_ptr<const ServedModel> model) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(model_, std::move(model));
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const ServedModel> model_;
};

/// When a file was last written, or now if it is gone.
[[nodiscard]] ServedModel::Time time_of(const std::filesystem::path& path);

}  // namespace shardwell::serving
