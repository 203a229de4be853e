#include "data/formats/column_guess.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "data/features/scaling.h"
#include "data/formats/cells.h"
#include "data/formats/dates.h"

namespace shardwell::data {
namespace {

/// "user_id", "userId", "ID", "zip code", "item"; not "paid" or "item_count".
bool is_id_name(const std::string& name) {
  constexpr auto kLastWords =
      std::to_array<std::string_view>({"id", "uid", "uuid", "guid", "key", "code", "hash", "sku",
                                       "zip", "zipcode", "postcode", "rownumber", "rownum"});
  constexpr auto kThings = std::to_array<std::string_view>(
      {"user", "item", "movie", "product", "customer", "ad", "store", "session", "device"});
  const std::string lower = folded(name);
  const std::string_view last_word = std::string_view(lower).substr(lower.find_last_of("_-. ") + 1);
  const bool is_camel = name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID")) &&
                        std::islower(static_cast<unsigned char>(name[name.size() - 3])) != 0;
  return is_camel || lower.starts_with("id_") || std::ranges::count(kLastWords, last_word) > 0 ||
         std::ranges::any_of(kThings, [&](std::string_view thing) {
           return lower == thing || lower == std::string(thing) + "id";
         });
}

/// Whether the values could be dates from 1990 to 2040: as 20240131, or in seconds to nanoseconds.
bool are_times(double least, double most) {
  for (const double unit : {1.0, 1e3, 1e6, 1e9}) {
    if (least >= 6.3e8 * unit && most <= 2.3e9 * unit) return true;
  }
  return least >= 1990e4 && most <= 2040e4;
}

// No measurement has fifteen digits. Large ones do not repeat either, unless they are round.
bool are_id_values(std::vector<double> values) {
  if (values.empty()) return false;
  for (double& value : values) value = std::abs(value);
  std::ranges::sort(values);
  const double median = values[values.size() / 2];
  if (median < 1e6 || are_times(values.front(), values.back())) return false;
  const auto round = std::ranges::count_if(values, [](double v) { return std::fmod(v, 10) == 0; });
  const auto distinct = std::unique(values.begin(), values.end()) - values.begin();
  return median >= 1e15 ||
         (10 * distinct < 9 * std::ssize(values) && 2 * round < std::ssize(values));
}

/// 0, 1, 2 and so on, or a long run of such steps that is no time.
bool counts_rows(const std::vector<double>& values) {
  const auto skips = [](double before, double after) { return after != before + 1; };
  return values.size() >= 100 && (values.front() <= 1 || values.size() >= 1000) &&
         !are_times(values.front(), values.back()) &&
         std::ranges::adjacent_find(values, skips) == values.end();
}

// The mean label changes smoothly from one amount to the next, and jumps about between codes. So
// this compares each value's mean with its two neighbours', in units of the sampling error.
bool act_as_codes(const Cells& cells, char decimal, const Cells& labels) {
  struct Group {
    double sum = 0;
    double count = 0;
  };
  std::map<double, Group> by_value;
  Group all;
  double squares = 0;
  for (std::size_t row = 0; row < std::min(cells.size(), labels.size()); ++row) {
    const auto value = parse_number(cells[row], decimal);
    if (!value || !(std::abs(*value) < 1e9)) continue;
    const double label = parse_number(labels[row], decimal)
                             .value_or(folded(labels[row]) == folded(labels[0]) ? 1 : 0);
    for (Group* group : {&by_value[*value], &all}) *group = {group->sum + label, group->count + 1};
    squares += label * label;
  }
  const auto groups = static_cast<double>(by_value.size()) - 2;
  if (groups < 6 || all.count < 3 * groups) return false;
  double jumps = 0;
  for (auto a = by_value.begin(), b = std::next(a), c = std::next(b); c != by_value.end();
       ++a, ++b, ++c) {
    const auto mean = [](auto group) { return group->second.sum / group->second.count; };
    jumps += std::pow(mean(a) - 2 * mean(b) + mean(c), 2) /
             (1 / a->second.count + 4 / b->second.count + 1 / c->second.count);
  }
  const double variance = squares / all.count - std::pow(all.sum / all.count, 2);
  return jumps > groups * variance * std::max(1.25, 1 + 10 / std::sqrt(groups));
}

/// Of cells that are neither numbers nor missing.
ColumnKind kind_of_words(const std::vector<std::string_view>& words, std::size_t numbers) {
  const auto holds_for = [&](double share, auto holds) {
    const double needed = share * static_cast<double>(words.size() + numbers);
    std::size_t most = words.size();
    for (auto word = words.begin(); word != words.end() && static_cast<double>(most) >= needed;
         ++word)
      most -= holds(*word) ? 0U : 1U;
    return static_cast<double>(most) >= needed;
  };
  if (holds_for(0.95, is_time)) return ColumnKind::time;
  if (holds_for(0.1, [](auto cell) { return cell.find('|') != std::string_view::npos; }))
    return ColumnKind::list;
  const bool are_phrases =
      holds_for(0.5, [](auto cell) { return std::ranges::count(cell, ' ') >= 2; });
  return are_phrases && 2 * std::set(words.begin(), words.end()).size() > words.size()
             ? ColumnKind::text
             : ColumnKind::category;
}

}  // namespace

ColumnKind guess_kind(const std::string& name, const Cells& cells, char decimal,
                      const Cells& labels) {
  std::vector<double> values;
  std::vector<std::string_view> words;
  bool are_whole = true;
  bool are_padded = false;
  for (const std::string& cell : cells) {
    if (is_missing(cell) || cell == name) continue;
    if (const auto value = parse_number(cell, decimal)) {
      values.push_back(*value);
      are_whole = are_whole && *value == std::floor(*value);
      are_padded = are_padded || (cell.size() > 2 && cell[0] == '0' &&
                                  cell.find_first_not_of("0123456789") == std::string::npos);
    } else {
      words.emplace_back(cell);
    }
  }
  const ColumnKind as_words =
      words.empty() ? ColumnKind::category : kind_of_words(words, values.size());
  if (as_words != ColumnKind::category) return as_words;
  if (are_whole && words.empty() && counts_rows(values)) return ColumnKind::ignored;
  if (are_whole && (are_padded || is_id_name(name) || are_id_values(values)))
    return ColumnKind::category;
  if (words.empty())
    return are_whole && act_as_codes(cells, decimal, labels) ? ColumnKind::code
                                                             : ColumnKind::number;
  // A few words among many different numbers are mistakes, which reading them as numbers shows.
  const std::size_t distinct = std::set(values.begin(), values.end()).size();
  const bool are_few = words.size() <= std::max<std::size_t>(1, values.size() / 20) || !are_whole;
  if (!are_few || words.size() >= values.size()) return ColumnKind::category;
  return are_whole && distinct <= 20 && values.size() >= 10 * distinct ? ColumnKind::category
                                                                       : ColumnKind::number;
}

bool fit_column(Column& column, const Cells& cells, char decimal) {
  if (column.kind == ColumnKind::time && column.date_order == DateOrder::unknown) {
    const auto fits = [&](DateOrder order) {
      return std::ranges::count_if(
          cells, [&](const auto& cell) { return parse_time(cell, order).has_value(); });
    };
    const auto lead = fits(DateOrder::day_first) - fits(DateOrder::month_first);
    if (lead != 0) column.date_order = lead > 0 ? DateOrder::day_first : DateOrder::month_first;
    if (lead == 0 && fits(DateOrder::unknown) < fits(DateOrder::day_first)) return false;
  }
  std::vector<double> values;
  for (const std::string& cell : column.numbers() > 0 ? cells : Cells{}) {
    const auto time =
        column.kind == ColumnKind::time ? parse_time(cell, column.date_order) : std::nullopt;
    const auto value = time ? time->seconds : parse_number(cell, decimal);
    if (value && std::abs(*value) <= kLargestNumber) values.push_back(*value);
  }
  column.origin = origin_for(std::move(values));
  return true;
}

bool is_telling(std::string_view cell) {
  const auto day_first = parse_time(cell, DateOrder::day_first);
  const auto month_first = parse_time(cell, DateOrder::month_first);
  const bool starts_with_day_or_month = cell.find_first_of("/-") <= 2;
  return !is_missing(cell) && !(day_first && month_first && starts_with_day_or_month);
}

bool hardly_repeats(const Cells& cells) {
  std::set<std::string_view> seen;
  std::size_t repeats = 0;
  return cells.size() >= 100 && std::ranges::all_of(cells, [&](std::string_view cell) {
           return seen.insert(cell).second || 100 * ++repeats < cells.size();
         });
}

}  // namespace shardwell::data
