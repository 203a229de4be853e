#pragma once

#include <string>
#include <string_view>

// Compares and shows text.

namespace shardwell::data {

[[nodiscard]] bool is_utf8(std::string_view text);

/// In the normal form NFC, where an accented letter has one spelling.
[[nodiscard]] std::string normalised(std::string_view text);

/// The same in lower case.
[[nodiscard]] std::string folded(std::string_view text);

/// With a plain space for each space and punctuation mark of any script.
[[nodiscard]] std::string without_punctuation(std::string_view text);

/// In quotes, on one line and cut short, for a message.
[[nodiscard]] std::string in_quotes(std::string_view text);

}  // namespace shardwell::data
