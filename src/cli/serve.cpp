#include "cli/commands.h"
#include "cli/server_flags.h"
#include "cluster/environment.h"
#include "runtime/standing/standing_server.h"

namespace shardwell::cli {
namespace {

int serve(const Flags& flags) {
  runtime::ServerConfig site{flags.parsed("listen", cluster::parse_address), {}};
  if (flags.has("cluster")) {
    site.cluster = flags.parsed("cluster", cluster::parse_addresses);
    site.index = flags.has("index")
                     ? static_cast<wire::PsIndex>(flags.whole("index", 0, site.cluster.size() - 1))
                     : runtime::own_index(site.listen, site.cluster);
  } else if (flags.has("index")) {
    Flags::refuse("index", "it needs --cluster");
  }
  site.out = flags.has("out") ? flags.text("out") : cluster::process_environment()("SHARDWELL_OUT");
  if (flags.has("secret-file")) site.secret_file = flags.text("secret-file");
  if (flags.has("memory-limit")) site.memory_limit = flags.bytes("memory-limit");
  runtime::serve(std::move(site));
  return 0;
}

}  // namespace

Command serve_command() {
  return {
      "serve",
      "Run one ps that outlives its workers",
      {{"Server",
        {{"listen", "HOST:PORT", "Where to listen; 0.0.0.0 is every interface"},
         {"cluster", "HOST:PORT,...",
          "Every ps, in the same order on each (default only this one)"},
         {"index", "N", "This one's place in --cluster, from 0 (default worked out)"},
         {"out", "DIR",
          "A folder that all share, for each job's checkpoints (default SHARDWELL_OUT)"},
         {"memory-limit", "SIZE",
          "What all jobs together may hold here, such as 20G (default from the cgroup and host)"},
         kSecretFlag}}},
      serve,
      false};
}

}  // namespace shardwell::cli
