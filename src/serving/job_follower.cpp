#include "serving/job_follower.h"

#include <fmt/format.h>

#include <utility>

#include "train/model/checkpoint_model.h"

namespace shardwell::serving {

JobFollower::JobFollower(std::filesystem::path folder, std::optional<double> threshold,
                         CurrentModel& current, ServerMetrics& metrics)
    : folder_(std::move(folder)), threshold_(threshold), current_(current), metrics_(metrics) {
  take_up_newest();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void JobFollower::take_up_newest() {
  // Closing a large file that has been pruned is slow, so this thread does it, and not a request.
  if (retired_.use_count() == 1) retired_.reset();
  std::optional<CheckpointReader> found =
      newest_ ? newest_->newer() : CheckpointReader::open(folder_);
  if (!found) return;
  newest_ = found;
  if (found->step() == 0) return;  // Standing servers save a job before it has a model.
  const ServedModel::Time saved = time_of(found->path());
  retired_ = current_.exchange(std::make_shared<const ServedModel>(
      std::make_unique<train::CheckpointModel>(std::move(*found)), threshold_, saved));
  ++metrics_.loads;
}

void JobFollower::run(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kBetweenListings(100);
  for (std::string last_fault; !stop.stop_requested();) {
    std::this_thread::sleep_for(kBetweenListings);
    try {
      take_up_newest();
    } catch (const std::exception& fault) {
      if (std::exchange(last_fault, fault.what()) == fault.what()) continue;
      ++metrics_.failed_loads;
      fmt::print(stderr, "shardwell: WARNING: a save cannot be taken up: {}\n", last_fault);
    }
  }
}

}  // namespace shardwell::serving
