#include "cli/commands.h"
#include "cli/server_flags.h"
#include "runtime/standing/control_connection.h"

namespace shardwell::cli {
namespace {

int stop(const Flags& flags) {
  const Servers servers(flags);
  runtime::stop_cluster(*servers.event_loop, servers.addresses);
  return 0;
}

}  // namespace

Command stop_command() {
  return {"stop", "Have standing servers save every job and exit", {server_flags({})}, stop, false};
}

}  // namespace shardwell::cli
