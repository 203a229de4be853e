#include "server/checkpointing/checkpoint_manager.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checkpoint/folder.h"

namespace shardwell::server {

void CheckpointManager::save(checkpoint::Manifest manifest, std::vector<wire::VariableId> variables,
                             bool is_awaited, Done done) {
  const std::string draft = checkpoint::draft_name(disk_.token(), ++started_);
  // Temporary folders of killed runs may be what keeps this save from fitting on the disk.
  if (started_ == 1) {
    const auto sweep = [this](checkpoint::FileSystem& files) {
      disk_.check_lease();
      checkpoint::sweep_drafts(files, disk_.folder(), disk_.token());
    };
    disk_.start(sweep, [](const auto& /*failure: the save will meet it too, if it matters*/) {});
  }
  manifest.parts.resize(context_.roster.ps().size());
  manifest.chains.resize(manifest.parts.size());
  context_.tell_every_ps(wire::SaveShards{draft, std::move(variables), is_awaited});
  saves_.push_back({draft, std::move(manifest), std::move(done), context_.roster.every_ps()});
}

void CheckpointManager::receive(wire::PsIndex ps, wire::ShardsSaved saved) {
  const auto save = std::ranges::find(saves_, saved.draft, &PendingSave::draft);
  if (save == saves_.end() || saved.progress.size() != save->manifest.variables.size())
    wire::malformed();
  save->manifest.parts.at(ps) = saved.seal;
  save->manifest.chains.at(ps) = std::move(saved.layers);
  for (std::size_t i = 0; i < saved.progress.size();
       ++i) {  // A ps without a shard counts no updates.
    wire::VariableProgress& progress = save->manifest.variables[i].progress;
    progress = {std::max(progress.updates, saved.progress[i].updates), saved.progress[i].lr};
  }
  if (save->fault.empty() && !saved.fault.empty())
    save->fault = context_.roster.describe_ps(ps) + ": " + saved.fault;
  save->awaited.erase(ps);
  if (!save->awaited.empty()) return;

  disk_.start(
      [this, &complete = *save](checkpoint::FileSystem& files) { conclude(complete, files); },
      [this](const std::exception_ptr& failure) {
        const PendingSave ended = std::move(saves_.front());
        saves_.pop_front();
        try {
          if (failure) std::rethrow_exception(failure);
        } catch (const Error& untidy) {
          context_.port.notice(fmt::format("old checkpoints are left: {}", untidy.what()));
        }
        last_fault_ = ended.fault.empty() ? ""
                                          : fmt::format("the checkpoint of step {} failed: {}",
                                                        ended.manifest.step, ended.fault);
        if (ended.is_fatal && !last_fault_.empty())
          throw Error(ErrorCategory::storage, last_fault_);
        ended.done(last_fault_);
      });
}

// Each part has been read back by now, so the older checkpoints may go.
void CheckpointManager::conclude(PendingSave& save, checkpoint::FileSystem& files) {
  const checkpoint::Path draft = disk_.folder() / save.draft;
  try {
    save.is_fatal = true;
    disk_.check_lease();
    save.is_fatal = false;
    if (save.fault.empty()) checkpoint::commit(files, draft, save.manifest);
  } catch (const std::runtime_error& fault) {
    save.fault = fault.what();
  }
  if (!save.fault.empty()) return files.remove(draft);
  for (; !damaged_.empty(); damaged_.pop_back()) checkpoint::set_aside(files, damaged_.back());
  checkpoint::prune(files, disk_.folder(),
                    static_cast<std::size_t>(context_.settings.checkpoints->keep));
}

std::optional<wire::PsIndex> CheckpointManager::awaited() const {
  if (saves_.empty()) return std::nullopt;
  return saves_.front().awaited.empty() ? 0 : *saves_.front().awaited.begin();
}

}  // namespace shardwell::server
