#pragma once

#include <string>
#include <string_view>

// Normalises text to UTF-8.

namespace shardwell::data {

[[nodiscard]] bool is_utf8(std::string_view text);

/// Whether `as_utf8` is sure to leave the text as it is.
[[nodiscard]] bool is_normal(std::string_view text);

/// As UTF-8 in the normal form NFC, where an accented letter has one spelling. Text that is not
/// UTF-8 is taken to be Windows-1252.
[[nodiscard]] std::string as_utf8(std::string_view text);

/// The same in lower case.
[[nodiscard]] std::string folded(std::string_view text);

/// The same in quotes, on one line and cut short, for a message.
[[nodiscard]] std::string in_quotes(std::string_view text);

}  // namespace shardwell::data
