#pragma once

#include <string_view>
#include <vector>

#include "cli/flags.h"
#include "shardwell/options.h"

// The subcommands of `shardwell`.

namespace shardwell::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  std::vector<FlagGroup> flags;
  /// Returns the exit status. It throws only before it has joined other ranks.
  int (*run)(const Flags& flags);
  /// Whether the ranks that a launcher starts do it together, or each on its own.
  bool is_collective = true;
  /// What the help calls the one word that belongs to no flag, if it takes one.
  std::string_view operand{};
};

[[nodiscard]] Command train_command();
[[nodiscard]] Command predict_command();
[[nodiscard]] Command export_command();
[[nodiscard]] Command plan_command();
[[nodiscard]] Command inspect_command();
[[nodiscard]] Command doctor_command();
[[nodiscard]] Command serve_command();
[[nodiscard]] Command status_command();
[[nodiscard]] Command stop_command();
[[nodiscard]] Command drop_command();

/// The flags that decide who is what, and the options that they give.
[[nodiscard]] FlagGroup layout_flags();
[[nodiscard]] Options layout_options(const Flags& flags);

}  // namespace shardwell::cli
