#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "runtime/bootstrap/rendezvous.h"
#include "shardwell/version.h"

namespace shardwell::cli {
namespace {

void print_overview(const std::vector<Command>& commands) {
  fmt::print(
      "A parameter server and trainer for MPI clusters\n\n"
      "Usage: [mpirun -n N | srun --mpi=pmix] shardwell COMMAND [flags]\n\n");
  for (const Command& command : commands) fmt::print("  {:<9}{}\n", command.name, command.summary);
  fmt::print("\nshardwell COMMAND --help lists a command's flags; --version prints the version.\n");
}

int dispatch(Arguments arguments) {
  const std::vector commands{
      train_command(),  predict_command(), export_command(), inspect_command(), plan_command(),
      doctor_command(), serve_command(),   status_command(), stop_command(),    drop_command()};
  if (arguments.empty()) throw Error(ErrorCategory::usage, "name a command. See shardwell --help");
  const std::string_view name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") {
    print_overview(commands);
    return 0;
  }
  if (name == "--version") {
    fmt::print("shardwell {}\n", version());
    return 0;
  }

  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) {
    throw Error(ErrorCategory::usage,
                fmt::format("unknown command \"{}\". See shardwell --help", name));
  }
  try {
    const Flags flags(command->name, command->summary, command->flags, command->operand,
                      arguments.subspan(1));
    if (!flags.has("help")) return command->run(flags);
    fmt::print("{}", flags.help());
    return 0;
  } catch (const Error& error) {
    if (command->is_collective) throw;
    runtime::print_error(error);
    return error.exit_status();
  }
}

/// Every rank has probably found the same error. They rendezvous, so that only one prints it, and
/// so that a rank that found none does not wait for the rest.
int fail_together(const Error& error) {
  try {
    static_cast<void>(runtime::bootstrap({}, std::nullopt, runtime::print_error, error));
  } catch (const Error& agreed) {
    return agreed.exit_status();
  }
  return error.exit_status();
}

}  // namespace
}  // namespace shardwell::cli

int main(int argc, char** argv) {
  namespace sw = shardwell;
  try {
    return sw::cli::dispatch({argv + 1, argv + argc});
  } catch (const sw::Error& error) {
    return sw::cli::fail_together(error);
  } catch (const std::exception& exception) {
    sw::runtime::print_error({sw::ErrorCategory::internal, exception.what()});
    return 1;
  }
}
