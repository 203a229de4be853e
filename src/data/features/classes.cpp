#include "data/features/classes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "data/formats/cells.h"
#include "shardwell/error.h"

namespace shardwell::data {
namespace {

/// What the spellings of one class share. Numbers sort before words.
using ClassKey = std::pair<std::string, double>;

ClassKey key_of(const std::string& text, std::optional<double> value) {
  if (value && std::abs(*value) < 0x1p53) return {"", *value};  // A double would merge larger ones.
  std::string word = folded(text);
  if (word.size() > 1 && word.ends_with('.')) word.pop_back();
  return {word, 0};
}

ClassKey key_of(const std::string& name) { return key_of(name, parse_number(name, '.')); }

struct Class {
  std::string name;
  std::uint64_t count = 0;
};

using Classes = std::map<ClassKey, Class>;

[[noreturn]] void refuse(const ParsedText::MappedChunk& piece, const LabelSpelling& spelling,
                         std::string what) {
  bad_row(piece.source->file,
          {piece.first_line + spelling.line, piece.source->describe_label(), std::move(what)});
}

[[noreturn]] void refuse_all(const ParsedText& text, std::string what) {
  const auto piece =
      std::ranges::find_if(text.pieces(), [](const auto& p) { return p.part.info().rows > 0; });
  const std::vector<LabelSpelling>& labels = piece->part.info().labels;
  refuse(*piece, labels.empty() ? LabelSpelling{} : labels.front(), std::move(what));
}

// A class is named as it was first spelled, unless that needs a decimal comma to be understood.
Classes classes_in(const ParsedText& text) {
  Classes classes;
  for (const auto& piece : text.pieces()) {
    for (const auto& [spelled, value, line, count] : piece.part.info().labels) {
      const ClassKey key = key_of(spelled, value);
      const std::string name = key_of(spelled) == key ? spelled : fmt::to_string(*value);
      classes.try_emplace(key, Class{name}).first->second.count += count;
      if (classes.size() > kMaxClasses) return classes;
    }
  }
  return classes;
}

bool lists_all_labels(const ParsedText& text) {
  return std::ranges::all_of(text.pieces(),
                             [](const auto& piece) { return piece.part.info().lists_all_labels; });
}

bool look_like_amounts(const Classes& classes, const Schema& schema) {
  const auto label = std::ranges::find(schema.columns, ColumnKind::label, &Column::kind);
  const std::string name = label != schema.columns.end() ? folded(label->name) : "";
  // Counts thin out towards their largest values, where classes would not.
  const auto commonest = std::ranges::max(classes | std::views::values, {}, &Class::count).count;
  const bool thin_out = classes.size() >= 10 && 10 * (classes.rbegin()->second.count +
                                                      std::next(classes.rbegin())->second.count) <=
                                                    commonest;
  const std::size_t most_classes = name == "class" || name == "label" ? 1000 : thin_out ? 9 : 20;
  std::size_t numbers = 0;
  bool are_whole = true;
  for (const auto& [key, any] : classes) {
    numbers += key.first.empty() ? 1U : 0U;
    are_whole = are_whole && key.second == std::floor(key.second);
  }
  return 2 * numbers > classes.size() && numbers > (are_whole ? most_classes : 2);
}

std::string list_of(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 12;
  std::vector<std::string> shown;
  for (const std::string& name : std::span(names).first(std::min(names.size(), kMostShown)))
    shown.push_back(in_quotes(name));
  return fmt::format("{}{}", fmt::join(shown, ", "), names.size() > kMostShown ? ", ..." : "");
}

const char* advice_for(const ClassKey& key) {
  return key.first.empty() ? ". If they are amounts, pass --task regression" : "";
}

const Class& default_positive(const Classes& classes) {
  for (const char* name : {"1", "true", "yes"}) {
    if (const auto found = classes.find(key_of(name)); found != classes.end()) return found->second;
  }
  const Class& first = classes.begin()->second;
  const Class& second = classes.rbegin()->second;
  return first.count < second.count ? first : second;
}

void set_positive(LabelEncoding& target, const std::string& positive) {
  if (target.task != TaskKind::binary)
    throw Error(ErrorCategory::usage, "--positive: this job does not have two classes");
  const auto found = find_class(target, positive);
  if (!found) {
    throw Error(ErrorCategory::usage, fmt::format("--positive: {} is not one of the labels: {}",
                                                  in_quotes(positive), list_of(target.classes)));
  }
  if (*found == 0) std::swap(target.classes[0], target.classes[1]);
}

// One word among labels that are otherwise all numbers is a slip, not a class.
void refuse_stray_words(const ParsedText& text, const Classes& classes) {
  std::uint64_t words = 0;
  std::size_t numbers = 0;
  for (const auto& [key, each] : classes) {
    words += key.first.empty() ? 0 : each.count;
    numbers += key.first.empty() ? 1U : 0U;
  }
  if (words > 0 && words <= std::max<std::uint64_t>(1, text.rows() / 1000) && numbers > 1) {
    static_cast<void>(map_labels(text, {TaskKind::regression}));
  }
}

}  // namespace

LabelEncoding choose_target(const ParsedText& text, const Schema& schema, TaskChoice choice,
                            const std::optional<std::string>& positive, const Logger& logger) {
  const Classes classes = classes_in(text);
  const bool is_listed = lists_all_labels(text);
  if (is_listed && classes.size() == 1) {
    refuse_all(
        text, fmt::format("every label from here on is {}: with one class only there is nothing to "
                          "learn. Is --label the right column?",
                          in_quotes(classes.begin()->second.name)));
  }
  LabelEncoding target{TaskKind::regression};
  if (choice == TaskChoice::regression ||
      (choice == TaskChoice::automatic && (!is_listed || look_like_amounts(classes, schema)))) {
    logger(choice == TaskChoice::regression
               ? "regression"
               : "regression, since the labels are numbers with many values (see --task)");
  } else {
    const bool are_unique =
        choice == TaskChoice::automatic && classes.size() > 50 && 2 * classes.size() > text.rows();
    if (!is_listed || classes.size() > kMaxClasses || are_unique) {
      refuse_all(text,
                 "the labels have too many values to be classes. Name the right column in --label");
    }
    if (choice == TaskChoice::automatic) refuse_stray_words(text, classes);
    target.task = classes.size() == 2 ? TaskKind::binary : TaskKind::multiclass;
    for (const auto& [key, each] : classes) target.classes.push_back(each.name);
  }
  if (positive || target.task == TaskKind::binary)
    set_positive(target, positive ? *positive : default_positive(classes).name);

  if (target.task == TaskKind::multiclass)
    logger(fmt::format("{} classes: {}{}", classes.size(), list_of(target.classes),
                       advice_for(classes.rbegin()->first)));
  if (target.task == TaskKind::binary) {
    const auto count = static_cast<double>(classes.at(key_of(target.classes[1])).count);
    logger(fmt::format("2 classes: {} is positive ({:.3g}% of the rows), {} negative",
                       in_quotes(target.classes[1]), 100 * count / static_cast<double>(text.rows()),
                       in_quotes(target.classes[0])));
  }
  return target;
}

std::vector<std::vector<float>> map_labels(const ParsedText& text, const LabelEncoding& target) {
  std::map<ClassKey, float> numbers;
  for (const std::string& name : target.classes)
    numbers.emplace(key_of(name), static_cast<float>(numbers.size()));
  std::vector<std::vector<float>> maps;
  for (const auto& piece : text.pieces()) {
    std::vector<float>& map = maps.emplace_back();
    for (const LabelSpelling& spelling : piece.part.info().labels) {
      if (target.task == TaskKind::regression) {
        if (!spelling.value)
          refuse(
              piece, spelling,
              fmt::format(
                  "{} is not a number, as the other labels are. Mend it, or name the job in --task",
                  in_quotes(spelling.text)));
        continue;
      }
      const auto found = numbers.find(key_of(spelling.text, spelling.value));
      if (found == numbers.end()) {
        refuse(piece, spelling,
               fmt::format("the label {} is not one of the training data's: {}{}",
                           in_quotes(spelling.text), list_of(target.classes),
                           advice_for(key_of(spelling.text, spelling.value))));
      }
      map.push_back(found->second);
    }
  }
  return maps;
}

std::optional<std::size_t> find_class(const LabelEncoding& target, std::string_view text) {
  const auto found = std::ranges::find(target.classes, key_of(std::string(trimmed(text))),
                                       [](const std::string& name) { return key_of(name); });
  if (found == target.classes.end()) return std::nullopt;
  return found - target.classes.begin();
}

}  // namespace shardwell::data
