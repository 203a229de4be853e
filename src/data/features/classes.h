#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/cache/parsed_text.h"
#include "data/features/feature_encoding.h"

// Infers the task and its classes from the labels.

namespace shardwell::data {

enum class TaskChoice : std::uint8_t { automatic, classification, regression };

/// Decides the task and its classes from the labels of the training data. Throws an input error
/// that names the place if there is nothing to learn from them.
[[nodiscard]] LabelEncoding choose_target(const ParsedText& text, const Schema& schema,
                                          TaskChoice choice,
                                          const std::optional<std::string>& positive,
                                          const Logger& logger);

/// The class of each spelling in each piece; nothing for a regression. Throws an input error that
/// names the first label that is not the target's.
[[nodiscard]] std::vector<std::vector<float>> map_labels(const ParsedText& text,
                                                         const LabelEncoding& target);

/// The class that a user's text stands for.
[[nodiscard]] std::optional<std::size_t> find_class(const LabelEncoding& target,
                                                    std::string_view text);

}  // namespace shardwell::data
