#include "cli/commands.h"
#include "cli/server_flags.h"
#include "runtime/standing/control_connection.h"

namespace shardwell::cli {
namespace {

int drop(const Flags& flags) {
  const wire::DropJob call{flags.text("job")};
  const Servers servers(flags);
  runtime::call_cluster(*servers.event_loop, servers.addresses).front().ask<wire::Ack>(call);
  return 0;
}

}  // namespace

Command drop_command() {
  return {"drop",
          "End a job on standing servers, and move its checkpoints aside",
          {server_flags({{"job", "NAME", "The job"}})},
          drop,
          false};
}

}  // namespace shardwell::cli
