#include "cli/commands.h"

namespace shardwell::cli {

FlagGroup layout_flags() {
  return {"Layout",
          {{"ps", "N|auto|colocated", "How many ranks serve (default SHARDWELL_PS, else auto)"},
           {"role", "ps|worker|colocated",
            "This rank's role (default SHARDWELL_ROLE, else by rank and host)"},
           {"device", "auto|cpu", "Where to compute", "auto"}}};
}

Options layout_options(const Flags& flags) {
  if (flags.text("device") == "cuda") Flags::refuse("device", "this build has no CUDA support");
  static_cast<void>(flags.choice("device", {"auto", "cpu"}));
  Options options;
  if (flags.has("ps")) options.ps = flags.parsed("ps", parse_ps);
  if (flags.has("role")) options.role = flags.parsed("role", parse_role);
  return options;
}

}  // namespace shardwell::cli
