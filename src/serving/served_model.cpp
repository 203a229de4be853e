#include "serving/served_model.h"

#include <utility>

namespace shardwell::serving {

ServedModel::ServedModel(std::unique_ptr<const train::TrainedModel> model,
                         std::optional<double> threshold, Time saved)
    : model_(std::move(model)),
      threshold_(threshold),
      saved_(saved),
      signature_(model_->facts().encoding) {
  idle_scorers_.push_back(take_scorer());
}

std::unique_ptr<train::Scorer> ServedModel::take_scorer() const {
  if (const std::scoped_lock lock(mutex_); !idle_scorers_.empty()) {
    std::unique_ptr<train::Scorer> scorer = std::move(idle_scorers_.back());
    idle_scorers_.pop_back();
    return scorer;
  }
  return std::make_unique<train::Scorer>(*model_, threshold_);
}

// A scorer that an exception leaves with rows in it is not used again.
std::vector<train::Prediction> ServedModel::predict(const InferRequest& request) const {
  std::unique_ptr<train::Scorer> scorer = take_scorer();
  std::vector<train::Prediction> predictions;
  const auto score = [&] { std::ranges::copy(scorer->score(), std::back_inserter(predictions)); };
  signature_.for_each_row(request, [&](const data::Row& row) {
    scorer->add(row);
    if (scorer->waiting() == train::Scorer::kRowsAtOnce) score();
  });
  score();
  const std::scoped_lock lock(mutex_);
  idle_scorers_.push_back(std::move(scorer));
  return predictions;
}

ServedModel::Time time_of(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_time_type written = last_write_time(path, error);
  return error ? std::chrono::system_clock::now() : std::chrono::file_clock::to_sys(written);
}

}  // namespace shardwell::serving
