#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwell/error.h"

// The command-line parser.

namespace shardwell::cli {

/// The words after the subcommand's name.
using Arguments = std::span<const char* const>;

struct Flag {
  std::string_view name;
  std::string_view value;  ///< What its value is called in the help; empty for a switch, and in
  ///< brackets if it may be left out.
  std::string_view help;
  std::string_view fallback{};  ///< Its value when it is not given, if it has one.
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
};

/// A subcommand's flags, as they were given. Each call throws a usage error that names the flag.
class Flags {
 public:
  Flags(std::string_view command, std::string_view summary, const std::vector<FlagGroup>& groups,
        std::string_view operand, Arguments arguments);

  [[nodiscard]] const std::string& help() const { return help_; }

  /// Whether it was given. For a switch: whether it is on.
  [[nodiscard]] bool has(std::string_view name) const { return given_.contains(name); }

  /// The last value given, else the fallback.
  [[nodiscard]] std::string text(std::string_view name) const;
  /// The word that belongs to no flag.
  [[nodiscard]] const std::string& operand() const { return operand_; }
  /// Every value given.
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;

  [[nodiscard]] std::uint64_t whole(std::string_view name, std::uint64_t low,
                                    std::uint64_t high) const;
  /// Whole numbers between commas.
  [[nodiscard]] std::vector<std::uint64_t> wholes(std::string_view name, std::uint64_t low,
                                                  std::uint64_t high) const;
  /// A finite number that is at least 0.
  [[nodiscard]] double amount(std::string_view name) const;
  /// A number that is at least 0 and below 1.
  [[nodiscard]] double fraction(std::string_view name) const;
  /// A number that is above 0 and below 1.
  [[nodiscard]] double share(std::string_view name) const;
  /// A number with a unit from K to T, in powers of 1024.
  [[nodiscard]] std::uint64_t bytes(std::string_view name) const;
  /// A number of seconds, or a number with the unit s, m, h or d.
  [[nodiscard]] double seconds(std::string_view name) const;
  /// The place of the value among the choices.
  [[nodiscard]] std::size_t choice(std::string_view name,
                                   const std::vector<std::string_view>& choices) const;

  /// `parse(text(name))`, with the flag's name put before any error.
  template <class Parse>
  [[nodiscard]] auto parsed(std::string_view name, Parse parse) const {
    const std::string value = text(name);
    try {
      return parse(value);
    } catch (const Error& error) {
      refuse(name, error.what());
    }
  }

  [[noreturn]] static void refuse(std::string_view name, std::string_view why);

 private:
  std::string help_;
  std::string operand_;
  std::map<std::string, std::vector<std::string>, std::less<>> given_;
  std::map<std::string_view, std::string_view> fallbacks_;
};

}  // namespace shardwell::cli
