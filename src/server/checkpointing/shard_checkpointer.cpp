#include "server/checkpointing/shard_checkpointer.h"

#include <memory>
#include <numeric>

#include "checkpoint/part_reader.h"
#include "checkpoint/part_writer.h"
#include "server/checkpointing/save_timer.h"
#include "server/checkpointing/shard_loader.h"
#include "store/optimizers.h"

namespace shardwell::server {
namespace {

using namespace std::chrono_literals;

/// Returns the message of a failure of type `Expected`, or nothing. Rethrows any other.
template <class Expected>
std::string fault_of(const std::exception_ptr& failure) try {
  if (failure) std::rethrow_exception(failure);
  return {};
} catch (const Expected& fault) {
  return fault.what();
}

}  // namespace

std::vector<store::ShardImage> ShardCheckpointer::images_of(std::span<const wire::VariableId> ids) {
  std::vector<store::ShardImage> images;
  for (const wire::VariableId id : ids) {
    std::visit([&](const auto& shard) { images.emplace_back(shard.image()); },
               variables_.at(id).shard);
  }
  return images;
}

void ShardCheckpointer::save(const wire::SaveShards& save) {
  const auto saved = std::make_shared<wire::ShardsSaved>(wire::ShardsSaved{save.draft});
  for (const wire::VariableId id : save.variables) {
    saved->progress.push_back(
        {variables_.at(id).updates, store::learning_rate(variables_[id].config.optimizer)});
  }
  std::vector<store::ShardImage> images = images_of(save.variables);
  const bool copies = !save.is_awaited && budget_.allows(checkpoint::Snapshot::bytes_for(images));
  if (copies) snapshot_.take(images, context_.threads);
  state_ = copies ? State::working : State::holding;
  since_save_ = {};

  const checkpoint::Path path =
      checkpoint::part_path(disk().folder() / save.draft, context_.roster.ps_at(context_.self));
  const auto fail = std::make_shared<std::exception_ptr>();
  disk().start([path, saved, images = std::move(images)](
                   auto& files) { saved->seal = checkpoint::write_part(files, path, images); },
               [this, fail](const std::exception_ptr& failure) {
                 *fail = failure;
                 state_ = State::working;  // The shards are free while the part is read back.
               });
  disk().start(
      [path, saved](auto& files) {
        if (saved->seal.bytes > 0)
          checkpoint::CheckpointPartReader(files, path, saved->seal).verify();
      },
      [this, fail, saved](const std::exception_ptr& failure) {
        saved->fault = fault_of<std::runtime_error>(*fail ? *fail : failure);
        state_ = State::idle;
        tell_coordinator(std::move(*saved));
      });
}

void ShardCheckpointer::verify(const wire::VerifyCheckpoint& verify) {
  const auto work = [path = disk().folder() / verify.checkpoint,
                     ps = context_.roster.ps_at(context_.self),
                     count = context_.roster.ps().size()](checkpoint::FileSystem& files) {
    const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
    for (std::size_t part = ps; part < manifest.parts.size(); part += count) {
      checkpoint::CheckpointPartReader reader(files, checkpoint::part_path(path, part),
                                              manifest.parts[part]);
      reader.check_against(manifest);
      reader.verify();
    }
  };
  disk().start(work, [this](const std::exception_ptr& failure) {
    tell_coordinator(wire::CheckpointVerified{fault_of<checkpoint::CorruptCheckpoint>(failure)});
  });
}

void ShardCheckpointer::load(const wire::LoadCheckpoint& load) {
  state_ = State::holding;
  const auto work = [this,
                     path = disk().folder() / load.checkpoint](checkpoint::FileSystem& files) {
    load_shards(
        files, path,
        store::KeyRange{}.part(context_.roster.ps_at(context_.self), context_.roster.ps().size()),
        variables_);
  };
  disk().start(work, [this](const std::exception_ptr& failure) {
    if (const std::string damage = fault_of<checkpoint::CorruptCheckpoint>(failure);
        !damage.empty()) {
      throw Error(ErrorCategory::storage, damage);
    }
    state_ = State::idle;
    tell_coordinator(wire::CheckpointLoaded{});
  });
}

void ShardCheckpointer::tick(wire::Duration elapsed) {
  constexpr auto kBetweenLooks = 250ms;
  const auto& plan = context_.settings.checkpoints;
  since_save_ += elapsed;
  if (!plan || is_busy() || (since_look_ += elapsed) < kBetweenLooks) return;
  since_look_ = {};
  if (!budget_.allows(snapshot_.capacity())) snapshot_.release();
  const wire::Duration soonest = plan->every_seconds == Checkpoints::kAdaptive
                                     ? SaveTimer::kShortestAdaptive
                                     : wire::seconds(plan->every_seconds);
  const bool draws_near = plan->every_steps > 0 || (soonest > 0s && since_save_ > soonest / 2);
  if (!draws_near) return;

  std::vector<wire::VariableId> all(variables_.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<store::ShardImage> images = images_of(all);
  const std::uint64_t bytes = checkpoint::Snapshot::bytes_for(images);
  if (bytes <= snapshot_.capacity() || !budget_.allows(bytes)) return;
  state_ = State::working;
  disk().start([this, bytes](auto& /*files*/) { snapshot_.reserve(bytes); },
               [this](const auto& /*failure: the save will meet it again*/) {
                 if (state_ == State::working) state_ = State::idle;  // A load may have begun.
               });
}

checkpoint::AsyncDisk& ShardCheckpointer::disk() const {
  if (disk_ == nullptr) wire::malformed();
  return *disk_;
}

void ShardCheckpointer::tell_coordinator(wire::ControlMessage control) const {
  context_.port.send(context_.roster.coordinator(), std::move(control));
}

}  // namespace shardwell::server
