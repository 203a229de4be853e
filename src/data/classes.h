#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/encoding.h"
#include "data/parsed_text.h"

// Infers the task and its classes from the labels.

namespace shardwell::data {

enum class TaskChoice : std::uint8_t { automatic, classification, regression };

/// Decides the task and its classes from the labels of the training data. Throws an input error
/// that names the place if there is nothing to learn from them.
[[nodiscard]] Target choose_target(const ParsedText& text, const Schema& schema, TaskChoice choice,
                                   const std::optional<std::string>& positive, const Narrator& say);

/// The class of each spelling in each piece; nothing for a regression. Throws an input error that
/// names the first label that is not the target's.
[[nodiscard]] std::vector<std::vector<float>> map_labels(const ParsedText& text,
                                                         const Target& target);

/// The class that a user's text stands for.
[[nodiscard]] std::optional<std::size_t> find_class(const Target& target, std::string_view text);

}  // namespace shardwell::data
