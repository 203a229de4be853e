#include "data/formats/csv_splitter.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "data/formats/row.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace shardwell::data {
namespace {

constexpr unsigned kBlock = 64;
static_assert(kBlock <= TextWindow::kPadding);

std::uint64_t marks_in(const char* block, char separator, char quote) {
  std::uint64_t bits = 0;
#if defined(__SSE2__)
  for (unsigned i = 0; i < kBlock; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + i));
    const auto is = [bytes](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
    const int found = _mm_movemask_epi8(is(separator) | is(quote) | is('\n') | is('\r'));
    bits |= static_cast<std::uint64_t>(found) << i;
  }
#else
  for (unsigned i = 0; i < kBlock; ++i) {
    const char c = block[i];
    bits |= static_cast<std::uint64_t>(c == separator || c == quote || c == '\n' || c == '\r') << i;
  }
#endif
  return bits;
}

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

}  // namespace

void CsvSplitter::Marks::start(const char* at) {
  block = at;
  bits = marks_in(block, separator, quote);
}

// The text ends in a line end, so there is always a next mark before that has been seen.
inline const char* CsvSplitter::Marks::next() {
  while (bits == 0) bits = marks_in(block += kBlock, separator, quote);
  const char* const mark = block + std::countr_zero(bits);
  bits &= bits - 1;
  return mark;
}

bool CsvSplitter::next() {
  if (!window_.has_row()) return false;
  position_ = window_.position();
  Outcome outcome = split();
  while (outcome == Outcome::open_quote && window_.extend()) outcome = split();
  if (outcome == Outcome::done) return true;

  window_.take_line();
  generation_ = 0;
  if (outcome == Outcome::too_wide) {
    throw BadRow{position_.line, {}, fmt::format("more than the {} columns allowed", kMaxColumns)};
  }
  throw BadRow{position_.line, fmt::format("column {}", count_ + 1),
               outcome == Outcome::open_quote
                   ? "a quote opens and never closes"
                   : "a quoted field goes on after its closing quote. Write a quote inside one as "
                     "\"\", or pass --quotes no"};
}

CsvSplitter::Outcome CsvSplitter::split() {
  const char* const begin = window_.text().data();
  if (std::exchange(generation_, window_.generation()) != window_.generation()) {
    marks_.start(begin);
  }
  if (!rewritten_.empty()) rewritten_.clear();

  // Locals whose addresses are never taken, so that they stay in registers.
  const char separator = separator_;
  Marks marks = marks_;
  std::string_view* next_field = fields_.data();
  const std::string_view* last_field = next_field + fields_.size();
  lines_ = 1;
  const char* mark = nullptr;
  for (const char* start = begin;; start = mark + 1) {
    if (next_field == last_field) [[unlikely]] {
      const std::size_t count = fields_.size();
      if (count == kMaxColumns) return Outcome::too_wide;
      fields_.resize(std::max<std::size_t>(16, 2 * count));
      next_field = fields_.data() + count;
      last_field = fields_.data() + fields_.size();
    }
    mark = marks.next();
    *next_field = {start, mark};
    if (*mark == '"') [[unlikely]] {
      marks_ = marks;
      count_ = static_cast<std::size_t>(next_field - fields_.data());
      if (const Outcome outcome = take_quoted(*next_field); outcome != Outcome::done)
        return outcome;
      marks = marks_;
      mark = field_end_;
      ++next_field;
    } else if (separator != ' ' || mark != start) {
      ++next_field;
    }
    if (*mark != separator) break;
  }

  if (*mark == '\r' && mark != &window_.text().back() && mark[1] == '\n') mark = marks.next();
  window_.consume(static_cast<std::size_t>(mark + 1 - begin), lines_);
  marks_ = marks;
  count_ = static_cast<std::size_t>(next_field - fields_.data());
  return Outcome::done;
}

// `field` is what came before the quote.
CsvSplitter::Outcome CsvSplitter::take_quoted(std::string_view& field) {
  const char* mark = field.data() + field.size();
  const auto ends_field = [this](char c) { return c == separator_ || is_line_end(c); };
  const auto pads = [this](char c) { return c != separator_ && (c == ' ' || c == '\t'); };
  if (!std::ranges::all_of(field, pads)) {
    while (*mark == '"') mark = marks_.next();
    field = {field.data(), field_end_ = mark};
    return Outcome::done;
  }

  has_seen_quotes_ = true;
  const char* const first = mark + 1;
  bool is_plain = true;
  bool has_backslashes = false;
  for (;;) {
    mark = marks_.next();
    if (*mark == separator_) continue;
    if (is_line_end(*mark)) {
      if (mark == &window_.text().back()) return Outcome::open_quote;
      is_plain = is_plain && *mark == '\n';
      lines_ += *mark == '\n' || mark[1] != '\n' ? 1 : 0;
      continue;
    }
    const char* after = mark + 1;
    while (pads(*after)) ++after;
    if (ends_field(*after)) break;
    is_plain = false;
    // \"" is an escaped quote and the closing one, if the field ends there.
    if (mark[-1] == '\\' && (mark[1] != '"' || (has_backslashes && ends_field(mark[2])))) {
      has_backslashes = true;
    } else if (mark[1] == '"') {
      marks_.next();
    } else {
      return Outcome::stray_quote;
    }
  }
  field = is_plain ? std::string_view(first, mark) : unescaped({first, mark}, has_backslashes);
  field_end_ = marks_.next();
  return Outcome::done;
}

std::string_view CsvSplitter::unescaped(std::string_view field, bool has_backslashes) {
  std::string& text = rewritten_.emplace_back();
  for (std::size_t i = 0; i < field.size(); ++i) {
    const std::string_view pair = field.substr(i, 2);
    if (pair == "\r\n" || pair == (has_backslashes ? "\\\"" : "\"\"")) ++i;
    text += field[i] == '\r' ? '\n' : field[i];
  }
  const std::size_t size = text.size();
  return std::string_view(text.append(16, ' ')).substr(0, size);
}

}  // namespace shardwell::data
