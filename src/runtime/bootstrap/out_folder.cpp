#include "runtime/bootstrap/out_folder.h"

#include <fmt/format.h>

#include "checkpoint/folder.h"
#include "runtime/bootstrap/collective.h"

namespace shardwell::runtime {
bool comes_to_be_held(const checkpoint::Path& folder, std::uint64_t token) {
  for (int looks = 0; looks < 30; ++looks) {
    if (checkpoint::Lease::is_held(folder, token)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return false;
}

std::unique_ptr<DiskThread> open_disk(transport::ProcessGroup& world, const JobConfig& agreed) {
  const wire::Roster& roster = agreed.roster;
  const bool needs_one = agreed.settings.uses_disk() && roster.role(world.rank()) != Role::worker;
  if (!agreed.out) return needs_one ? std::make_unique<DiskThread>("", 0, nullptr) : nullptr;

  const checkpoint::Path folder = checkpoint::folder_in(*agreed.out);
  std::unique_ptr<checkpoint::Lease> lease;
  std::string fault;
  try {
    if (world.rank() == roster.coordinator()) lease = std::make_unique<checkpoint::Lease>(folder);
  } catch (const Error& error) {
    fault = error.what();
  }
  require_of_all(world, fault);

  const auto token =
      all_gather<std::uint64_t>(world, lease ? lease->token() : 0)[roster.coordinator()];
  auto disk = needs_one ? std::make_unique<DiskThread>(folder, token, std::move(lease)) : nullptr;
  // The chief writes its results there, and must find them when it resumes.
  if ((needs_one || world.rank() == roster.workers().front()) && !comes_to_be_held(folder, token)) {
    fault = fmt::format(
        "{} does not see the same folder at {} as {} does. Choose one that all hosts share",
        roster.describe(world.rank()), *agreed.out, roster.describe_ps(0));
  }
  require_of_all(world, fault);
  return disk;
}

}  // namespace shardwell::runtime
