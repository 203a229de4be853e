#include "data/formats/dates.h"

#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <utility>

#include "data/formats/cells.h"

namespace shardwell::data {
namespace {

namespace chrono = std::chrono;

constexpr auto kMonths =
    std::to_array<std::string_view>({"january", "february", "march", "april", "may", "june", "july",
                                     "august", "september", "october", "november", "december"});
constexpr auto kFillers =
    std::to_array<std::string_view>({"monday", "tuesday", "wednesday", "thursday", "friday",
                                     "saturday", "sunday", "st", "nd", "rd", "th", "t", "at"});

struct Digits {
  unsigned value = 0;
  std::size_t count = 0;
};

/// What a cell says, before the order of its numbers is known.
struct TimeParts {
  std::array<Digits, 3> numbers{};
  std::size_t count = 0;
  unsigned named_month = 0;
  std::optional<double> clock;  // Seconds since midnight.
};

Digits take_digits(std::string_view& text) {
  Digits digits{~0U};  // A number that is too large leaves this.
  digits.count = static_cast<std::size_t>(
      std::from_chars(text.begin(), text.end(), digits.value).ptr - text.begin());
  text.remove_prefix(digits.count);
  return digits;
}

/// Takes `:MM[:SS[.fraction]]` and a zone's offset.
std::optional<double> take_clock(unsigned hour, std::string_view& text) {
  double seconds = hour * 3600.0;
  for (const double unit : {60.0, 1.0}) {
    if (!text.starts_with(':')) break;
    const Digits part = take_digits(text = text.substr(1));
    if (part.count != 2 || part.value > 60 || hour > 23) return std::nullopt;
    seconds += part.value * unit;
  }
  const std::size_t end = std::min(text.size(), text.find_first_not_of(".0123456789"));
  seconds += parse_number(text.substr(0, end), '.').value_or(0);
  text.remove_prefix(end);
  if (text.starts_with(" +") || text.starts_with(" -")) text.remove_prefix(1);
  if (text.starts_with('+') || text.starts_with('-'))
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(":0123456789", 1)));
  return seconds;
}

bool take_word(std::string_view& text, TimeParts& parts) {
  std::string word;
  for (; !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0;
       text.remove_prefix(1))
    word += static_cast<char>(text[0] | ' ');
  const auto is_meant = [&](std::string_view name) {
    return name == word || (word.size() > 2 && name.starts_with(word));
  };
  if (const auto month = std::ranges::find_if(kMonths, is_meant); month != kMonths.end())
    return std::exchange(parts.named_month, static_cast<unsigned>(month - kMonths.begin() + 1)) ==
           0;
  constexpr double kNoon = 12 * 3600;
  if (parts.clock && (word == "am" || word == "pm"))
    parts.clock = std::fmod(*parts.clock, kNoon) + (word == "pm" ? kNoon : 0);
  return std::ranges::any_of(kFillers, is_meant) ||
         (parts.clock && !word.empty() && word.size() <= 4);  // A zone.
}

std::optional<TimeParts> parts_of(std::string_view text) {
  TimeParts parts;
  while (!text.empty()) {
    if (std::string_view(" -/.,").find(text[0]) != std::string_view::npos) {
      text.remove_prefix(1);
    } else if (const Digits number = take_digits(text); number.count == 0) {
      if (!take_word(text, parts)) return std::nullopt;
    } else if (text.starts_with(':') && !parts.clock) {
      parts.clock = take_clock(number.value, text);
      if (!parts.clock) return std::nullopt;
    } else if (parts.count < 3 && (number.count <= 2 || number.count == 4)) {
      parts.numbers.at(parts.count++) = number;
    } else {
      return std::nullopt;
    }
  }
  return parts;
}

/// Two digits stand for a year from 1969 to 2068, as in POSIX.
std::optional<chrono::sys_days> date(Digits year, unsigned month, unsigned day) {
  if (year.count == 2) year.value += year.value < 69 ? 2000 : 1900;
  const auto date =
      chrono::year(static_cast<int>(year.value)) / chrono::month(month) / chrono::day(day);
  if (year.count < 2 || month > 12 || day > 31 || !date.ok()) return std::nullopt;
  return date;
}

std::optional<chrono::sys_days> date_of(const TimeParts& parts, std::string_view cell,
                                        DateOrder order) {
  const auto [a, b, c] = parts.numbers;
  if (parts.named_month > 0) {
    if (parts.count == 1 && a.count == 4) return date(a, parts.named_month, 1);
    if (parts.count != 2) return std::nullopt;
    return a.count == 4 ? date(a, parts.named_month, b.value) : date(b, parts.named_month, a.value);
  }
  if (parts.count == 0 && parts.clock) return chrono::sys_days();
  if (a.count == 4 && cell.size() == 7 && cell[4] == '-') return date(a, b.value, 1);
  if (parts.count < 3) return std::nullopt;
  if (a.count == 4) return date(a, b.value, c.value);
  const char mark = cell[std::min(a.count, cell.size() - 1)];
  if (c.count == 2 && mark != '/' && a.count + b.count < 4) return std::nullopt;  // A version.
  const auto day_first = date(c, b.value, a.value);
  const auto month_first = date(c, a.value, b.value);
  if (mark == '.' && order == DateOrder::unknown) order = DateOrder::day_first;
  if (order != DateOrder::unknown) return order == DateOrder::day_first ? day_first : month_first;
  if (day_first && month_first && day_first != month_first) return std::nullopt;
  return day_first ? day_first : month_first;
}

std::optional<double> seconds_of(std::string_view cell, DateOrder order) {
  std::optional<chrono::sys_days> day;
  double clock = 0;
  if (auto number = cell.find_first_not_of("0123456789.") == std::string_view::npos
                        ? parse_number(cell, '.')
                        : std::nullopt) {
    while (*number > 1e11 && *number < 1e21) *number /= 1000;  // From nanoseconds to seconds.
    if (cell.size() != 8) return *number <= 1e11 ? number : std::nullopt;
    const auto digits = static_cast<unsigned>(*number);
    day = date({digits / 10'000, 4}, digits / 100 % 100, digits % 100);
  } else if (const auto parts = parts_of(cell)) {
    day = date_of(*parts, cell, order);
    clock = parts->clock.value_or(0);
  }
  if (!day || clock > 2 * 86'400) return std::nullopt;
  return 86'400 * static_cast<double>(day->time_since_epoch().count()) + clock;
}

}  // namespace

std::optional<Time> parse_time(std::string_view cell, DateOrder order) {
  const auto seconds = seconds_of(cell, order);
  if (!seconds) return std::nullopt;
  const chrono::sys_seconds time(chrono::seconds(static_cast<std::int64_t>(std::floor(*seconds))));
  const auto day = chrono::floor<chrono::days>(time);
  return Time{*seconds, chrono::weekday(day).iso_encoding(),
              static_cast<unsigned>(chrono::year_month_day(day).month()),
              static_cast<unsigned>((time - day) / chrono::hours(1))};
}

bool is_time(std::string_view cell) {
  return parse_time(cell, DateOrder::day_first) || parse_time(cell, DateOrder::month_first);
}

}  // namespace shardwell::data
