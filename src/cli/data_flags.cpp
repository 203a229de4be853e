#include "cli/data_flags.h"

namespace shardwell::cli {
namespace {

std::optional<std::string> given(const Flags& flags, std::string_view name) {
  return flags.has(name) ? std::optional(flags.text(name)) : std::nullopt;
}

char separator_of(const Flags& flags) {
  const std::string text = flags.text("separator");
  if (text == "tab" || text == "\\t") return '\t';
  if (text == "space") return ' ';
  if (text == "\\001" || text == "\\x01" || text == "^A") return '\1';
  const bool fits = text.size() == 1 && static_cast<unsigned char>(text[0]) < 0x80 &&
                    text.find_first_of("\"\r\n") != 0;
  if (!fits)
    Flags::refuse("separator",
                  "give one ASCII character that is not a quote, or tab, space or \\001");
  return text[0];
}

}  // namespace

FlagGroup csv_flags() {
  return {
      "Text",
      {{"separator", "C",
        "The character between fields, or tab, space or \\001 (default worked out)"},
       {"header", "yes|no", "Whether files have a header (default worked out)"},
       {"quotes", "yes|no",
        "Whether quotes enclose fields (default yes, unless a TSV shows otherwise)"},
       {"decimal", "point|comma", "The decimal mark (default worked out)"},
       {"dates", "day-first|month-first", "How to read 03/04/2024 (default worked out)"},
       {"encoding", "NAME", "That of all text, by a name that iconv --list has (default UTF-8)"}}};
}

data::TextOptions csv_choices(const Flags& flags) {
  data::TextOptions choices;
  if (flags.has("separator")) choices.separator = separator_of(flags);
  if (flags.has("header")) choices.header = flags.choice("header", {"yes", "no"}) == 0;
  if (flags.has("quotes")) choices.quotes = flags.choice("quotes", {"yes", "no"}) == 0;
  if (flags.has("decimal"))
    choices.decimal = flags.choice("decimal", {"point", "comma"}) == 0 ? '.' : ',';
  if (flags.has("dates"))
    choices.date_order =
        static_cast<data::DateOrder>(1 + flags.choice("dates", {"day-first", "month-first"}));
  choices.encoding = given(flags, "encoding").value_or("");
  return choices;
}

FlagGroup data_flags() {
  return {"Data",
          {{"data", "PATH",
            "CSV, Parquet, Feather, JSON lines, LIBSVM or libffm: a file or a folder of parts; may "
            "be repeated. Or a folder of IDX files"},
           {"validation", "PATH", "Held-out data; may be repeated"},
           {"validation-split", "F", "Hold out this share of --data"},
           {"label", "COLUMN",
            "A name, or a position from 1 (default a column called label, target, class or y, else "
            "the last)"},
           {"positive", "VALUE", "The positive class (default 1, true or yes, else the rarer one)"},
           {"task", "NAME", "auto, classification or regression", "auto"},
           {"categorical", "COLUMNS",
            "Read these as categories: names, positions and ranges such as 15-40"},
           {"numeric", "COLUMNS", "Read these as numbers"},
           {"list", "COLUMNS", "Read these as lists of ids, such as a|b|c"},
           {"text", "COLUMNS", "Read these as bags of words"},
           {"time", "COLUMNS", "Read these as dates or times"},
           {"ignore", "COLUMNS", "Leave these out"},
           {"weight", "COLUMN", "Each sample's weight in the loss"},
           {"skip-bad-rows", "", "Go on without rows that cannot be read, and say how many"},
           {"cache", "DIR", "Keep the parsed data here, for later runs to reuse"}}};
}

std::vector<std::filesystem::path> paths_of(const Flags& flags, std::string_view name) {
  const std::vector<std::string> all = flags.all(name);
  return {all.begin(), all.end()};
}

data::DataOptions data_choices(const Flags& flags) {
  data::DataOptions choices;
  if (!flags.has("data")) Flags::refuse("data", "this flag is required");
  choices.train = paths_of(flags, "data");
  choices.validation = paths_of(flags, "validation");
  if (flags.has("validation-split")) choices.validation_split = flags.fraction("validation-split");
  if (choices.validation_split > 0 && !choices.validation.empty())
    Flags::refuse("validation-split", "give this or --validation, not both");
  choices.text = csv_choices(flags);
  using enum data::ColumnKind;
  for (const auto& [flag, kind] : {std::pair{"categorical", category},
                                   {"numeric", number},
                                   {"list", list},
                                   {"text", text},
                                   {"time", time},
                                   {"ignore", ignored}}) {
    for (const std::string& columns : flags.all(flag))
      choices.columns.push_back({flag, kind, columns});
  }
  for (const auto& [flag, kind] : {std::pair{"weight", weight}, {"label", label}}) {
    if (flags.has(flag)) choices.columns.push_back({flag, kind, flags.text(flag)});
  }
  choices.task =
      static_cast<data::TaskChoice>(flags.choice("task", {"auto", "classification", "regression"}));
  choices.positive = given(flags, "positive");
  choices.cache = given(flags, "cache");
  choices.skips_bad_rows = flags.has("skip-bad-rows");
  return choices;
}

}  // namespace shardwell::cli
