#include "server/checkpointing/shard_checkpointer.h"

#include <utility>

#include "checkpoint/part_writer.h"
#include "checkpoint/stored_shards.h"
#include "server/checkpointing/save_timer.h"
#include "server/checkpointing/shard_loader.h"
#include "store/optimizers.h"
#include "store/overloaded.h"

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

auto ShardCheckpointer::take_images(const wire::SaveShards& save) -> std::shared_ptr<PendingSave> {
  auto pending = std::make_shared<PendingSave>(PendingSave{disk().folder() / save.draft});
  pending->reply.draft = save.draft;
  const auto take_changes = [&](store::TableShard& table) -> store::ShardImage {
    pending->has_tables = true;
    if (needs_all_rows_) table.forget_changes();
    return table.take_changes();
  };
  const auto take_all = [](auto& tensor) -> store::ShardImage { return tensor.image(); };
  for (const wire::VariableId id : save.variables) {
    ServedVariable& variable = variables_.at(id);
    pending->images.push_back(
        std::visit(store::Overloaded{take_changes, take_all}, variable.shard));
    pending->names.push_back(variable.name);
    pending->reply.progress.push_back(
        {variable.updates, store::learning_rate(variable.config.optimizer)});
  }
  needs_all_rows_ = false;
  return pending;
}

void ShardCheckpointer::save(const wire::SaveShards& save) {
  if (!chain_) {
    chain_.emplace(disk().folder(), disk().token(), context_.roster.ps_at(context_.self));
    disk().remove_at_end(chain_->folder());
  }
  const std::shared_ptr<PendingSave> pending = take_images(save);
  const bool copies =
      !save.is_awaited && budget_.allows(checkpoint::Snapshot::bytes_for(pending->images));
  if (copies) snapshot_.take(pending->images, context_.threads);
  state_ = copies ? State::working : State::holding;
  since_save_ = {};

  disk().start([this, pending](auto& files) { write(*pending, files); },
               [this, pending](const std::exception_ptr& failure) {
                 pending->failure = failure;
                 state_ = State::working;  // The shards are free while the files are read back.
               });
  disk().start([this, pending](auto& files) { read_back(*pending, files); },
               [this, pending](const std::exception_ptr& failure) {
                 pending->reply.fault =
                     fault_of<std::runtime_error>(pending->failure ? pending->failure : failure);
                 needs_all_rows_ |= !pending->reply.fault.empty();
                 state_ = State::idle;
                 const bool may_merge = pending->has_tables && !needs_all_rows_ && !is_merging_;
                 tell_coordinator(std::move(pending->reply));
                 if (may_merge) merge_layers();
               });
}

void ShardCheckpointer::write(PendingSave& save, checkpoint::FileSystem& files) {
  checkpoint::PartWriter part(
      files, checkpoint::part_path(save.draft, context_.roster.ps_at(context_.self)));
  std::vector<checkpoint::LayerChain::Table> tables;
  for (std::uint32_t i = 0; i < save.images.size(); ++i) {
    std::visit(store::Overloaded{[&](store::DenseImage& tensor) { part.write(i, tensor); },
                                 [&](store::TableImage& table) {
                                   tables.push_back({save.names[i], std::move(table)});
                                 }},
               save.images[i]);
  }
  const wire::PartChecksum seal = part.finish();
  if (save.has_tables) chain_.value().add(files, tables);
  save.reply.seal = seal;
}

void ShardCheckpointer::read_back(PendingSave& save, checkpoint::FileSystem& files) {
  if (save.reply.seal.bytes == 0) return;  // The write has failed.
  if (save.has_tables) save.reply.layers = chain_.value().link_into(files, save.draft);
  checkpoint::PartReader(files,
                         checkpoint::part_path(save.draft, context_.roster.ps_at(context_.self)),
                         save.reply.seal)
      .verify();
}

// Each slice queues behind the saves that have come meanwhile.
void ShardCheckpointer::merge_layers() {
  constexpr std::uint64_t kSliceBytes = std::uint64_t{32} << 20U;
  const auto has_more = std::make_shared<bool>(false);
  is_merging_ = true;
  disk().start(
      [this, has_more](auto& files) { *has_more = chain_.value().merge(files, kSliceBytes); },
      [this, has_more](const std::exception_ptr& failure) {
        is_merging_ = false;
        if (*has_more) return merge_layers();
        // A complete layer takes the place of those that could not be merged.
        if (const std::string fault = fault_of<std::runtime_error>(failure); !fault.empty()) {
          needs_all_rows_ = true;
          context_.port.notice("WARNING: saved rows could not be merged: " + fault +
                               ". The next save writes all rows");
        }
      });
}

void ShardCheckpointer::verify(const wire::VerifyCheckpoint& verify) {
  const auto work = [path = disk().folder() / verify.checkpoint,
                     ps = context_.roster.ps_at(context_.self),
                     count = context_.roster.ps().size()](checkpoint::FileSystem& files) {
    const checkpoint::Manifest manifest = checkpoint::read_manifest(files, path);
    for (std::size_t part = ps; part < manifest.parts.size(); part += count)
      checkpoint::StoredShards(files, path, manifest, part).verify();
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

std::uint64_t ShardCheckpointer::next_snapshot_bytes() const {
  std::uint64_t changed = 0;
  std::vector<store::ShardImage> whole;
  for (const ServedVariable& variable : variables_) {
    const auto* const table = std::get_if<store::TableShard>(&variable.shard);
    if (const auto bytes = table != nullptr ? table->changed_bytes() : std::nullopt) {
      changed += *bytes;
    } else {
      std::visit([&](const auto& shard) { whole.emplace_back(shard.image()); }, variable.shard);
    }
  }
  return changed + checkpoint::Snapshot::bytes_for(whole);
}

void ShardCheckpointer::tick(wire::Duration elapsed) {
  constexpr auto kBetweenLooks = 250ms;
  const auto& plan = context_.settings.checkpoints;
  since_save_ += elapsed;
  if (!plan || is_busy() || (since_look_ += elapsed) < kBetweenLooks) return;
  since_look_ = {};
  if (!budget_.allows(snapshot_.capacity())) snapshot_.release();
  const wire::Duration soonest =
      SaveTimer(plan->every_seconds, context_.settings.is_elastic).period();
  const bool draws_near = plan->every_steps > 0 || (soonest > 0s && since_save_ > soonest / 2);
  if (!draws_near) return;

  const std::uint64_t bytes = next_snapshot_bytes();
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
