#include "runtime/checkpoint_follower.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checkpoint/folder.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/engine/interrupt_check.h"

namespace shardwell::runtime {
namespace {

constexpr std::chrono::milliseconds kBetweenListings(100);

}  // namespace

CheckpointFollower::CheckpointFollower(BootstrapState bootstrapped)
    : bootstrapped_(std::move(bootstrapped)),
      description_(fmt::format("evaluator {} (on {})", bootstrapped_->evaluator.value(),
                               bootstrapped_->world->host_name())),
      timeout_(bootstrapped_->job_config.settings.timeout()),
      folder_(checkpoint::folder_in(bootstrapped_->job_config.out.value())) {
  require(bootstrapped_->world->allows_background_calls(),
          "a program that starts MPI itself needs MPI_THREAD_MULTIPLE to have evaluators");
  rounds_ = std::jthread([this](const std::stop_token& stop) {
    try {
      while (bootstrapped_->world->is_any_busy(is_busy_, stop)) {
        has_ended_ = true;
        if (is_busy_) std::this_thread::sleep_for(kBetweenListings);
      }
    } catch (const Error& error) {
      print_error(error);
    }
    has_ended_ = true;
  });
}

CheckpointFollower::CheckpointFollower(std::shared_ptr<RankRuntime> elastic_worker)
    : elastic_worker_(std::move(elastic_worker)),
      description_(elastic_worker_->describe()),
      timeout_(elastic_worker_->context().settings.timeout()) {}

CheckpointFollower::~CheckpointFollower() = default;

bool CheckpointFollower::has_job_ended() {
  if (!elastic_worker_ || has_ended_) return has_ended_;
  {
    const RankRuntime::ApiCall call(*elastic_worker_);
    const auto watch = call->ask<wire::CheckpointStatus>(wire::WatchCheckpoints{});
    call.wait(*watch);
    folder_ = watch->reply().folder;
    has_ended_ = watch->reply().is_over || call->should_stop();
  }
  require(!folder_.empty(), "an evaluator reads checkpoints, and the servers have no --out");
  check_folder(has_ended_ ? 3 * timeout_ : wire::Duration());  // The last chance to say so.
  if (has_ended_) elastic_worker_->finish();  // Or the servers would wait for the last scores.
  return has_ended_;
}

// A live job has a lease in its folder.
void CheckpointFollower::check_folder(std::chrono::nanoseconds elapsed) {
  const auto is_claim = [](const std::string& name) { return name.starts_with("claim-"); };
  unclaimed_for_ = std::ranges::any_of(files_.list(folder_), is_claim) ? wire::Duration()
                                                                       : unclaimed_for_ + elapsed;
  if (unclaimed_for_ <= 2 * timeout_) return;
  throw Error(ErrorCategory::storage,
              fmt::format("{} finds no live job in {}: it has failed, or this host does not share "
                          "its folder",
                          description_, folder_.string()));
}

std::shared_ptr<RankRuntime> CheckpointFollower::next() {
  if (copy_) std::exchange(copy_, nullptr)->finish();
  const std::size_t index = bootstrapped_ ? bootstrapped_->evaluator.value() : 0;
  const std::size_t count = bootstrapped_ ? bootstrapped_->job_config.evaluators.size() : 1;
  InterruptCheck check;
  while (!bootstrapped_ || !bootstrapped_->signals || bootstrapped_->signals->caught() == 0) {
    const bool has_ended = has_job_ended();  // First, so that the list has the last checkpoint.
    std::vector<checkpoint::Path> all = checkpoint::checkpoints_in(files_, folder_);
    std::ranges::reverse(all);
    for (const checkpoint::Path& path : all) {
      if (!seen_.insert(path).second || checkpoint::serial_of(path) % count != index) continue;
      copy_ = load(path);
      if (copy_) return copy_;
    }
    if (has_ended) break;
    check_folder(kBetweenListings);
    check.throw_if_interrupted();
    std::this_thread::sleep_for(kBetweenListings);
  }
  return nullptr;
}

std::shared_ptr<RankRuntime> CheckpointFollower::load(const checkpoint::Path& path) try {
  const checkpoint::Manifest manifest = checkpoint::read_manifest(files_, path);
  if (manifest.step == 0) return nullptr;
  wire::JobSettings settings;
  settings.seed = manifest.seed;
  settings.init_from = path;
  settings.is_copy = true;
  auto world = transport::single_process_group();
  JobConfig job_config{wire::Roster({{Role::colocated, world->host_name()}}), settings,
                       Transport::automatic, std::nullopt, GpuLayout{{std::nullopt}}};
  auto node = std::make_shared<RankRuntime>(
      BootstrapState{std::make_unique<Watchdog>(), std::move(world), std::move(job_config)},
      RankRuntime::ErrorPolicy{});
  node->begin();
  return node;
} catch (const std::runtime_error& fault) {
  std::error_code ignored;
  transport::print_line(fmt::format("{} passes over {}: {}", description_, path.filename().string(),
                                    exists(path, ignored) ? fault.what() : "it has been pruned"));
  return nullptr;
}

void CheckpointFollower::finish() {
  if (copy_) std::exchange(copy_, nullptr)->finish();
  if (elastic_worker_) elastic_worker_->finish();
  if (!is_busy_.exchange(false) || !bootstrapped_) return;
  rounds_.join();
  bootstrapped_->part();
}

}  // namespace shardwell::runtime
