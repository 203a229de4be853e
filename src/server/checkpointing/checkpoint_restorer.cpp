#include "server/checkpointing/checkpoint_restorer.h"

#include <fmt/format.h>

#include <utility>

#include "checkpoint/folder.h"
#include "checkpoint/record_file.h"
#include "store/optimizers.h"

namespace shardwell::server {

CheckpointRestorer::CheckpointRestorer(const wire::JobContext& context, checkpoint::AsyncDisk& disk,
                                       VariableRegistry& registry, Done done)
    : context_(context), disk_(disk), registry_(registry), done_(std::move(done)) {
  disk_.start([this](checkpoint::FileSystem& files) { find(files); },
              [this](const std::exception_ptr& failure) {
                if (failure) std::rethrow_exception(failure);
                candidates_.empty() ? done_({}) : try_next();
              });
}

void CheckpointRestorer::find(checkpoint::FileSystem& files) {
  std::vector<checkpoint::Path> found;
  if (!disk_.folder().empty()) found = checkpoint::checkpoints_in(files, disk_.folder());
  if (const auto& source = context_.settings.init_from; found.empty() && source) {
    found = checkpoint::checkpoints_at(files, *source);
    if (found.empty())
      throw Error(ErrorCategory::input,
                  fmt::format("{} holds no checkpoint to start from", *source));
    outcome_.is_inherited = true;
  }
  candidates_.assign(found.begin(), found.end());
}

void CheckpointRestorer::try_next() {
  const auto read = [this](checkpoint::FileSystem& files) {
    outcome_.manifest = checkpoint::read_manifest(files, candidates_.front());
    if (!context_.settings.is_elastic) return outcome_.manifest.record_queues.clear();
    checkpoint::read_records(
        files, candidates_.front(), outcome_.manifest,
        [this](std::size_t queue, checkpoint::StoredRecord record) {
          outcome_.manifest.record_queues[queue].records.push_back(std::move(record));
        });
  };
  disk_.start(read, [this](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const checkpoint::CorruptCheckpoint& damage) {
      return pass_over(damage.what());
    }
    if (!outcome_.is_inherited && outcome_.manifest.seed != context_.settings.seed) {
      throw Error(
          ErrorCategory::usage,
          fmt::format("{} holds a different job: its seed is {}, not {}. Choose another folder",
                      disk_.folder().parent_path().string(), outcome_.manifest.seed,
                      context_.settings.seed));
    }
    awaited_ = context_.roster.every_ps();
    context_.tell_every_ps(wire::VerifyCheckpoint{name()});
  });
}

void CheckpointRestorer::receive(wire::PsIndex ps, const wire::CheckpointVerified& verified) {
  if (damage_.empty()) damage_ = verified.damage;
  awaited_.erase(ps);
  if (!awaited_.empty()) return;
  if (!damage_.empty()) return pass_over(std::exchange(damage_, {}));
  for (checkpoint::StoredVariable variable : outcome_.manifest.variables) {
    if (outcome_.is_inherited)
      variable.progress.lr = store::learning_rate(variable.spec.config.optimizer);
    registry_.restore(variable, candidates_.front().string());
  }
  awaited_ = context_.roster.every_ps();
  context_.tell_every_ps(wire::LoadCheckpoint{name()});
}

void CheckpointRestorer::receive(wire::PsIndex ps, wire::CheckpointLoaded /*loaded*/) {
  awaited_.erase(ps);
  if (!awaited_.empty()) return;
  if (!context_.settings.is_copy) {
    context_.port.notice(fmt::format("{} from {}", outcome_.is_inherited ? "starting" : "resuming",
                                     candidates_.front().string()));
  }
  done_(std::move(outcome_));
}

void CheckpointRestorer::pass_over(const std::string& damage) {
  if (candidates_.size() == 1) {
    throw Error(ErrorCategory::input,
                fmt::format("a checkpoint is damaged, and there is no older one: {}. Restore {} "
                            "from a backup, or start afresh in another folder",
                            damage, candidates_.front().parent_path().string()));
  }
  if (!outcome_.is_inherited) outcome_.damaged.push_back(candidates_.front());
  candidates_.pop_front();
  context_.port.notice(fmt::format("WARNING: a checkpoint is damaged: {}. Falling back to {}",
                                   damage, candidates_.front().filename().string()));
  try_next();
}

std::string CheckpointRestorer::name() const {
  return outcome_.is_inherited ? candidates_.front() : candidates_.front().filename();
}

}  // namespace shardwell::server
