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
  const bool fits = text.size() == 1 && static_cast<unsigned char>(text[0]) < 0x80 &&
                    text.find_first_of("\"\r\n") != 0;
  if (!fits)
    Flags::refuse("separator", "give one ASCII character that is not a quote, or tab or space");
  return text[0];
}

}  // namespace

FlagGroup csv_flags() {
  return {"CSV",
          {{"separator", "C", "The character between fields, or tab or space (default worked out)"},
           {"header", "yes|no", "Whether files have a header (default worked out)"},
           {"quotes", "yes|no",
            "Whether quotes enclose fields (default yes, unless a TSV shows otherwise)"},
           {"decimal", "point|comma", "The decimal mark (default worked out)"}}};
}

data::CsvOptions csv_choices(const Flags& flags) {
  data::CsvOptions choices;
  if (flags.has("separator")) choices.separator = separator_of(flags);
  if (flags.has("header")) choices.header = flags.choice("header", {"yes", "no"}) == 0;
  if (flags.has("quotes")) choices.quotes = flags.choice("quotes", {"yes", "no"}) == 0;
  if (flags.has("decimal"))
    choices.decimal = flags.choice("decimal", {"point", "comma"}) == 0 ? '.' : ',';
  return choices;
}

FlagGroup data_flags() {
  return {"Data",
          {{"data", "PATH",
            "CSV, TSV or LIBSVM, plain or gzip: a file or a folder of parts; may be repeated. Or a "
            "folder of IDX files"},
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
  choices.csv = csv_choices(flags);
  choices.columns = {given(flags, "label"), given(flags, "weight"), flags.all("categorical"),
                     flags.all("numeric"), flags.all("ignore")};
  choices.task =
      static_cast<data::TaskChoice>(flags.choice("task", {"auto", "classification", "regression"}));
  choices.positive = given(flags, "positive");
  choices.cache = given(flags, "cache");
  choices.skips_bad_rows = flags.has("skip-bad-rows");
  return choices;
}

}  // namespace shardwell::cli
