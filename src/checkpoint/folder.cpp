#include "checkpoint/folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "checkpoint/record_file.h"

namespace shardwell::checkpoint {
namespace {

constexpr std::string_view kDraft = "draft-";
constexpr std::string_view kChain = "chain-";
constexpr std::string_view kDamaged = "damaged-";

std::optional<std::uint64_t> serial_in(std::string_view name) {
  constexpr std::string_view kMiddle = "-step-";
  std::uint64_t serial = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), serial);
  name = {end, name.end()};
  const bool is_ours =
      error == std::errc() && name.starts_with(kMiddle) &&
      name.find_first_not_of("0123456789", kMiddle.size()) == std::string_view::npos;
  return is_ours ? std::optional(serial) : std::nullopt;
}

/// The place of the newest checkpoint that has none of the first one's layers, or their number.
std::size_t first_independent(FileSystem& files, std::span<const Path> checkpoints) {
  std::set<std::string> layers;
  for (std::string& name : files.list(checkpoints.front())) {
    if (name.starts_with(kLayerPrefix)) layers.insert(std::move(name));
  }
  const auto is_shared = [&](const std::string& name) { return layers.contains(name); };
  const auto found = std::ranges::find_if(checkpoints.subspan(1), [&](const Path& older) {
    return std::ranges::none_of(files.list(older), is_shared);
  });
  return static_cast<std::size_t>(found - checkpoints.begin());
}

}  // namespace

std::string chain_name(std::uint64_t token, std::size_t ps) {
  return fmt::format("{}{:016x}-{}", kChain, token, ps);
}

std::string draft_name(std::uint64_t token, std::uint64_t number) {
  return fmt::format("{}{:016x}-{}", kDraft, token, number);
}

std::vector<Path> checkpoints_in(FileSystem& files, const Path& folder) {
  std::multimap<std::uint64_t, std::string, std::greater<>> by_serial;
  for (const std::string& name : files.list(folder)) {
    if (const auto serial = serial_in(name)) by_serial.emplace(*serial, name);
  }
  std::vector<Path> paths;
  for (const auto& [serial, name] : by_serial) paths.push_back(folder / name);
  return paths;
}

std::uint64_t serial_of(const Path& checkpoint) {
  return serial_in(checkpoint.filename().string()).value();
}

std::uint64_t step_of(const Path& checkpoint) {
  const std::string name = checkpoint.filename();
  std::uint64_t step = 0;
  std::from_chars(name.data() + name.rfind('-') + 1, name.data() + name.size(), step);
  return step;
}

std::vector<Path> checkpoints_at(FileSystem& files, const Path& path) {
  if (files.open(manifest_path(path)) || files.open(part_path(path, 0))) return {path};
  std::vector<Path> paths = checkpoints_in(files, folder_in(path));
  return paths.empty() ? checkpoints_in(files, path) : paths;
}

void commit(FileSystem& files, const Path& draft, const Manifest& manifest) {
  write_records(files, draft, manifest);
  verify_records(files, draft, manifest);
  write_manifest(files, draft, manifest);
  static_cast<void>(read_manifest(files, draft));
  files.sync_folder(draft);

  const Path folder = draft.parent_path();
  std::uint64_t newest = 0;
  for (const std::string& name : files.list(folder)) {
    newest = std::max(
        newest,
        serial_in(name.substr(name.starts_with(kDamaged) ? kDamaged.size() : 0)).value_or(0));
  }
  const Path checkpoint = folder / fmt::format("{:08}-step-{}", newest + 1, manifest.step);
  files.rename(draft, checkpoint);
  files.sync_folder(folder);
}

void set_aside(FileSystem& files, const Path& checkpoint) {
  files.rename(checkpoint,
               checkpoint.parent_path() / (std::string(kDamaged) + checkpoint.filename().string()));
}

// A checkpoint becomes a draft before it goes, so that none is ever seen half removed.
void prune(FileSystem& files, const Path& folder, std::size_t keep) {
  const std::vector<Path> checkpoints = checkpoints_in(files, folder);
  if (checkpoints.size() <= keep) return;
  const std::size_t spared = keep > 1 ? first_independent(files, checkpoints) : 0;
  for (std::size_t i = keep; i < checkpoints.size(); ++i) {
    if (i == spared) continue;
    const Path& old = checkpoints[i];
    const Path draft = folder / (std::string(kDraft) + old.filename().string());
    files.rename(old, draft);
    files.sync_folder(folder);
    files.remove(draft);
  }
}

void sweep_drafts(FileSystem& files, const Path& folder, std::uint64_t token) {
  files.sync_folder(folder);  // One may be a checkpoint that was being pruned.
  const std::string own = fmt::format("-{:016x}-", token);
  for (const std::string& name : files.list(folder)) {
    if ((name.starts_with(kDraft) || name.starts_with(kChain)) &&
        name.find(own) == std::string::npos)
      files.remove(folder / name);
  }
}

}  // namespace shardwell::checkpoint
