#include "runtime/bootstrap/absent_ranks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cluster/environment.h"
#include "transport/process_group.h"
#include "transport/startup_probe.h"

namespace shardwell::runtime {

Watchdog::Awaited absent_ranks(bool awaits_all) {
  constexpr std::string_view kAdvice =
      "Every rank must run shardwell; if they are only slow, raise the timeout";
  const auto here =
      awaits_all ? cluster::local_ranks_of(cluster::process_environment()) : std::nullopt;
  if (!here) return [kAdvice] { return fmt::format("the other ranks to start. {}", kAdvice); };

  return [kAdvice, here = *here,
          roll = std::make_shared<transport::StartupProbe>(
              here->job, here->place)]() -> std::optional<std::string> {
    std::vector<std::string_view> absent;
    for (std::size_t place = 0; place < here.names.size(); ++place) {
      if (place == here.place) continue;
      if (!roll->is_present(place)) {
        absent.push_back(here.names[place]);
      } else if (place < here.place) {
        return std::nullopt;
      }
    }
    const std::string host = transport::single_process_group()->host_name();
    if (absent.empty())
      return fmt::format("MPI to start. All ranks on {} are there, so look at the other hosts. {}",
                         host, kAdvice);
    return fmt::format("{} on {} to start. {}", fmt::join(absent, ", "), host, kAdvice);
  };
}

}  // namespace shardwell::runtime
