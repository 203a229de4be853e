#include "cli/server_flags.h"

#include "cluster/cluster_spec.h"
#include "cluster/secret.h"

namespace shardwell::cli {

FlagGroup server_flags(std::vector<Flag> more) {
  more.insert(more.begin(),
              {"connect", "HOST:PORT,...",
               "Where shardwell serve listens (default SHARDWELL_CONNECT, else TF_CONFIG)"});
  more.push_back(kSecretFlag);
  return {"Standing servers", std::move(more)};
}

void read_servers(const Flags& flags, Options& options) {
  if (flags.has("connect")) {
    static_cast<void>(flags.parsed("connect", cluster::parse_addresses));
    options.connect = flags.text("connect");
  }
  if (flags.has("job")) options.job = flags.text("job");
  if (flags.has("secret-file")) options.secret_file = flags.text("secret-file");
}

Servers::Servers(const Flags& flags) {
  const auto environment = cluster::process_environment();
  Options options{.role = Role::worker};
  read_servers(flags, options);
  const auto membership =
      cluster::cluster_spec_of(cluster::with_environment(options, environment), environment);
  if (!membership) Flags::refuse("connect", "this flag is required");
  addresses = membership->servers;
  event_loop = std::make_unique<transport::EventLoop>(
      cluster::find_secret(options.secret_file, addresses, environment));
}

}  // namespace shardwell::cli
